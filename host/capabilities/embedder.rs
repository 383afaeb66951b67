//! Calls to the embedder's own functions.

use crate::HostContext;
use crate::sandbox::wit::embedder;
use crate::sandbox::{BYTE, Fault, Host, Need, VALUE_BYTE, per};

impl embedder::Host for Host {
    async fn call(
        &mut self,
        name: String,
        args: Vec<u8>,
    ) -> wasmtime::Result<Result<Vec<u8>, String>> {
        let gate = &self.gate;
        let names = [name.as_str()];
        let answered = gate.pass(&names, async {
            let function = gate.blueprint.options.functions.get(&name);
            gate.permit(
                "host.call",
                Need::Judged(&name, function.is_none().then_some("no such function")),
            )?;
            let function = function.expect("permit refuses an unknown function");
            gate.charge(per(VALUE_BYTE, args.len()))?;
            let call = function.call(HostContext::new(gate, self.call_data.clone()), &args);
            match if function.waits {
                gate.wait(call).await?
            } else {
                call.await
            } {
                Some(Ok(answer)) if answer.len() > gate.buffer_limit() => {
                    Ok(Err("the answer is larger than the memory limit".into()))
                }
                Some(Ok(answer)) => Ok(gate
                    .charge(per(VALUE_BYTE, answer.len()))
                    .map(|()| Ok(answer))?),
                Some(Err(error)) => {
                    let message = error.to_string();
                    gate.charge(per(BYTE, message.len()))?;
                    Ok(Err(message))
                }
                None => {
                    self.panicked.get_or_insert_with(|| name.clone());
                    Ok(Err("the host function panicked".into()))
                }
            }
        });
        match answered.await {
            Ok(answer) => Ok(answer),
            Err(Fault::Failed(_)) => Ok(Err("the host has no such function".into())),
            Err(Fault::Stopped(stop)) => Err(stop.into()),
        }
    }
}
