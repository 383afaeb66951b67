//! The `variables` interface.

use crate::sandbox::gate::variables::{Overlay, Variable};
use crate::sandbox::wit::variables;
use crate::sandbox::{BYTE, Fault, Host, per};

impl variables::Host for Host {
    async fn get(&mut self, name: String, overlaid: bool) -> Result<Option<String>, Fault> {
        let (gate, overlay) = (&self.gate, &self.carried.overlay);
        let call = gate.call("variables.get", &(&name, overlaid));
        call.naming(&[&name])
            .serve(async {
                let variable = gate.permit("env.get", Variable(&name))?;
                let value = variable.get(overlaid.then_some(overlay));
                gate.charge(per(BYTE, value.as_ref().map_or(0, String::len)))?;
                Ok(value)
            })
            .await
    }

    async fn all(&mut self) -> Result<Vec<(String, String)>, Fault> {
        let (gate, overlay) = (&self.gate, &self.carried.overlay);
        let with_value = |name: String| {
            let variable = gate.permit("env.get", Variable(&name))?;
            let value = variable.get(Some(overlay)).unwrap_or_default();
            gate.charge(per(BYTE, name.len() + value.len()))?;
            Ok((name, value))
        };
        let all = async {
            gate.set_variables(overlay)?
                .into_iter()
                .map(with_value)
                .collect()
        };
        gate.call("variables.all", &()).serve(all).await
    }

    async fn set(&mut self, name: String, value: Option<String>) -> Result<(), Fault> {
        let (gate, overlay) = (&self.gate, &mut self.carried.overlay);
        let call = gate.call("variables.set", &(&name, &value));
        call.naming(&[&name])
            .costing(per(BYTE, Overlay::entry_bytes(&name, value.as_deref())))
            .serve(async {
                gate.permit("env.set", Variable(&name))?
                    .set(gate, overlay, value)
            })
            .await
    }
}
