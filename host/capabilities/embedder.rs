//! Calls to the embedder's own functions.

use std::sync::Arc;

use crate::sandbox::wit::embedder;
use crate::sandbox::{Fault, Host, Need, VALUE_BYTE, per};
use crate::{HostContext, value};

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
            let args = match value::decode_arguments(&args, gate.blueprint.policy.limits().memory())
            {
                Ok(args) => args,
                Err(cause) => return Ok(Err(format!("bad argument: {cause}"))),
            };
            let call = function.call(
                HostContext {
                    gate: Arc::clone(gate),
                    data: self.call_data.clone(),
                },
                args,
            );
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
                Some(Err(error)) => Ok(Err(error.to_string())),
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
