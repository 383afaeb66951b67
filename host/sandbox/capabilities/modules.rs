//! The `modules` interface, behind `require`.

use super::files::read_all;
use crate::sandbox::gate::modules::Module;
use crate::sandbox::wit::modules;
use crate::sandbox::{BYTE, Fault, Host, Script, per};

impl modules::Host for Host {
    async fn resolve(&mut self, name: String) -> Result<String, Fault> {
        let (gate, root) = (&self.gate, self.carried.require_root.as_deref());
        let identity = async {
            match gate.find_module(&name, root)? {
                Module::Embedded(script) if script.name() != Script::DEFAULT_NAME => {
                    Ok(script.name().into())
                }
                Module::Embedded(_) => Ok(name.clone()),
                Module::File(file) => file.identity(gate),
            }
        };
        let call = gate.call("modules.resolve", &(&name,));
        call.naming(&[&name]).serve(identity).await
    }

    async fn source(&mut self, name: String) -> Result<Vec<u8>, Fault> {
        let (gate, root) = (&self.gate, self.carried.require_root.as_deref());
        let source = async {
            match gate.find_module(&name, root)? {
                Module::Embedded(script) => {
                    gate.charge(per(BYTE, script.source().len()))?;
                    Ok(script.source().into())
                }
                Module::File(file) => read_all(gate, &file.permit(gate)?).await,
            }
        };
        let call = gate.call("modules.source", &(&name,));
        call.naming(&[&name]).serve(source).await
    }

    async fn search_path(&mut self) -> Result<String, Fault> {
        let (gate, root) = (&self.gate, self.carried.require_root.as_deref());
        let call = gate.call("modules.search_path", &());
        call.serve(async { gate.search_path(root) }).await
    }

    async fn find_file(&mut self, path: String) -> Result<(), Fault> {
        let (gate, root) = (&self.gate, self.carried.require_root.as_deref());
        let call = gate.call("modules.find_file", &(&path,)).naming(&[&path]);
        call.serve(async { gate.find_loadable(&path, root) }).await
    }

    async fn read_file(&mut self, path: String) -> Result<Vec<u8>, Fault> {
        let (gate, root) = (&self.gate, self.carried.require_root.as_deref());
        let call = gate.call("modules.read_file", &(&path,)).naming(&[&path]);
        call.serve(async { read_all(gate, &gate.permit_loading(&path, root)?).await })
            .await
    }
}
