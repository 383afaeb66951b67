//! Calls to the embedder's own functions.

use crate::sandbox::gate::functions::Function;
use crate::sandbox::wit::embedder;
use crate::sandbox::{BYTE, Fault, Host, HostContext, VALUE_BYTE, per};

impl embedder::Host for Host {
    async fn call(
        &mut self,
        name: String,
        args: Vec<u8>,
    ) -> wasmtime::Result<Result<Vec<u8>, String>> {
        let gate = &self.gate;
        let call = gate.call("embedder.call", &(&name, &args)).naming(&[&name]);
        let call = call.costing(per(VALUE_BYTE, args.len()));
        let names_fit = call.names_fit();
        let answered = call.answer(async {
            let function = match names_fit.then(|| gate.permit("host.call", Function(&name))) {
                Some(Ok(function)) => function,
                Some(Err(Fault::Stopped(stop))) => return Err(stop),
                _ => return Ok(Err("the host has no such function".into())),
            };
            let call = function.call(HostContext::new(gate, self.call_data.clone()), &args);
            let answer = match function.waits {
                true => gate.wait(call).await?,
                false => call.await,
            };
            match answer {
                Some(Ok(answer)) if answer.len() > gate.buffer_limit() => {
                    Ok(Err("the answer is larger than the memory limit".into()))
                }
                Some(Ok(answer)) => gate
                    .charge(per(VALUE_BYTE, answer.len()))
                    .map(|()| Ok(answer)),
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
        Ok(answered.await?)
    }
}
