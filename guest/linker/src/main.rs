//! The steps of the guest build that no stock tool does. Run by `guest/build.sh`.

mod before_imports;
mod shim;
mod snapshot;
mod unwind;

use anyhow::{Result, bail};

fn parse(wasm: &[u8]) -> Result<walrus::Module> {
    walrus::ModuleConfig::new()
        .generate_producers_section(false)
        .parse(wasm)
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [step, input, output] = args.as_slice() else {
        bail!("usage: airsl-linker unwind|component|quick-component INPUT OUTPUT");
    };
    let input = std::fs::read(input)?;
    let bytes = match step.as_str() {
        "unwind" => {
            let mut module = unwind::rewrite(&input)?;
            snapshot::stub_preview1(&mut module)?;
            before_imports::insert(&mut module)?;
            module.emit_wasm()
        }
        "component" | "quick-component" => {
            let mut module = parse(&input)?;
            snapshot::take(&mut module, &input)?;
            let component = wit_component::ComponentEncoder::default()
                .validate(true)
                .module(&module.emit_wasm())?
                .encode()?;
            if step == "quick-component" {
                shim::absorb(&component, module)?
            } else {
                component
            }
        }
        other => bail!("unknown step `{other}`"),
    };
    Ok(std::fs::write(output, bytes)?)
}
