//! One extension with no host around it.

use std::path::Path;

use super::host::entry_script;
use super::{Ceiling, ExtensionError, Manifest, Negotiation};
use crate::engine::{EngineBuilder, MODULES};
use crate::policy::reader::Variables;
use crate::sandbox::Script;

/// Narrows the builder's policy to what the extension in `directory` asks for, and gives its script.
pub(crate) fn narrow(
    builder: EngineBuilder,
    directory: &Path,
    variables: &Variables,
) -> Result<(EngineBuilder, Script), ExtensionError> {
    let manifest = Manifest::read(directory, variables)?;
    let ceiling = Ceiling::new(builder.chosen_policy().clone())?;
    let has_module = |name: &str| MODULES.contains(&name) || builder.has_host_module(name);
    let negotiation = Negotiation::new(&manifest, &ceiling, has_module);
    if let Some(reason) = negotiation.denial() {
        let name = manifest.name().into();
        return Err(ExtensionError::Denied { name, reason });
    }
    let builder = builder.policy(negotiation.policy().clone());
    let builder = builder.with_manifest(&directory.join(Manifest::FILE));
    Ok((builder, entry_script(&manifest, directory)?))
}
