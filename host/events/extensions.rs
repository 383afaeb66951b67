//! Capabilities that a project's extensions provide.

use std::sync::Arc;

use serde_json::{Value, json};

use super::agent::DEFAULT_TIMEOUT;
use super::authority::{Surroundings, Variables};
use super::capabilities::Capability;
use super::error::{internal, invalid};
use super::project::ExtensionSpec;
use super::{Error, ErrorKind, Result, ToolReply, ToolRequest};
use crate::{
    Call, Ceiling, Extension, ExtensionError, ExtensionHost, HostModule, Lifetime, Policy, Runtime,
};

/// The event that a capability's calls arrive as: the last part of its name.
pub(super) fn event_of(capability: &str) -> &str {
    capability.rsplit('.').next().unwrap_or(capability)
}

fn host_for(
    spec: &ExtensionSpec,
    ceiling: &Policy,
    variables: &Variables,
) -> Result<ExtensionHost> {
    let limits = ceiling.limits();
    let limits = limits.with_timeout(limits.timeout().or(Some(DEFAULT_TIMEOUT)));
    let ceiling = Ceiling::new(ceiling.clone().with_limits(limits));
    let ceiling = ceiling.map_err(|cause| spec.fault(invalid(cause.to_string())))?;
    let request = HostModule::new("capability").function("request", |context, (): ()| {
        let request: &ToolRequest = context.data().ok_or("no capability is being called")?;
        Ok(json!({ "request_id": request.request_id, "agent_id": request.agent_id }))
    });
    let host = ExtensionHost::new(ceiling)
        .events(spec.provides.iter().map(|name| event_of(name)))
        .lifetime(Lifetime::Isolated)
        .modules(move |_| vec![request.clone()]);
    Ok(variables.supply_to(host))
}

/// Reads an extension's manifest, and runs nothing.
pub(super) fn manifest_of(spec: &ExtensionSpec, variables: &Variables) -> Result<crate::Manifest> {
    let inspected = host_for(spec, &Policy::confined(), variables)?.inspect(&spec.directory);
    let (manifest, _) = inspected.map_err(|cause| spec.fault(invalid(cause.to_string())))?;
    Ok(manifest)
}

/// Loads each extension under `ceiling`, and gives the capabilities by name.
pub(super) fn load(
    specs: &[ExtensionSpec],
    ceiling: &Policy,
    variables: &Variables,
    surroundings: &Surroundings,
    runtime: &Runtime,
) -> Result<Vec<(String, Capability)>> {
    let (mut capabilities, mut names) = (Vec::new(), Vec::new());
    for spec in specs {
        // The name is also that of its `kv` namespace.
        let name = manifest_of(spec, variables)?.name().to_owned();
        if names.contains(&name) {
            let clash = format!("another extension is also named `{name}`");
            return Err(spec.fault(ErrorKind::Conflict.because(clash)));
        }
        names.push(name);
        let (surroundings, runtime, policy) =
            (surroundings.clone(), runtime.clone(), ceiling.clone());
        let host = host_for(spec, ceiling, variables)?.configure(move |manifest, builder| {
            // It has to be able to `require` its own files.
            surroundings.apply(
                builder.runtime(&runtime),
                &policy,
                Some(manifest.directory()),
            )
        });
        let extension = host.load(&spec.directory).result.map_err(|cause| {
            let kind = match cause {
                ExtensionError::Denied { .. } => ErrorKind::PermissionDenied,
                _ => ErrorKind::InvalidArgument,
            };
            spec.fault(kind.because(cause.to_string()))
        })?;
        for name in &spec.provides {
            let (extension, event) = (Arc::clone(&extension), event_of(name).to_owned());
            let body = move |request: &ToolRequest| call(&extension, &event, request);
            capabilities.push((name.clone(), Arc::new(body) as Capability));
        }
    }
    Ok(capabilities)
}

fn call(extension: &Extension, event: &str, request: &ToolRequest) -> Result<ToolReply> {
    // A result's `capability_input` need not be JSON.
    let input = serde_json::from_str(&request.input);
    let input: Value = input.unwrap_or_else(|_| request.input.as_str().into());
    let call = Call::<Value>::event(event, &input).with_data(request.clone());
    let run = extension.run(call);
    let output = run.result.map_err(failure)?;
    // A handler that returns nothing also gives null, but even its `return` is an instruction.
    if output.is_null() && run.usage.instructions == 0 {
        return Err(ErrorKind::NotFound.because(format!(
            "the extension `{}` has no handler for `{event}`: register one with airsstack.ext.on",
            extension.name()
        )));
    }
    Ok(ToolReply::Completed(output.to_string()))
}

fn failure(error: crate::Error) -> Error {
    match error {
        crate::Error::Runtime(error) => internal(error.message),
        crate::Error::Denied(error) => ErrorKind::PermissionDenied.because(error.message),
        error => match error.breach() {
            Some(breach) => ErrorKind::Timeout.because(breach.headline(None)),
            None => internal(error),
        },
    }
}
