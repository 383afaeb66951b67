//! `airsl-wasm init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use airsl_wasm::Policy;

use crate::terminal::{Failure, Finished, one_line, say};
use crate::types;

/// Where `luarc.json` and the policies' `#:schema` lines look.
const TYPES_DIRECTORY: &str = ".types";
/// Stands for an extension's name in its manifest.
const NAME_MARK: &str = "name-of-the-directory";
const MAX_NAME_BYTES: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// What to start
    kind: Kind,
    /// Where to write it. The directory may exist, but no file is ever replaced
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// A script with a policy file
    Script,
    /// An extension with a manifest
    Extension,
    /// A directory of tenants' policies under a ceiling, with a plugin
    Tenant,
}

struct Start {
    files: &'static [(&'static str, &'static str)],
    /// What to try first, in the new directory.
    commands: &'static [&'static str],
}

macro_rules! templates {
    ($kind:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!($kind, "/", $name)))),*]
    };
}

impl Kind {
    fn start(self) -> Start {
        match self {
            Self::Script => Start {
                files: templates!("script":
                    "main.lua", "report.lua", "report_test.lua", "policy.toml", "data/orders.json"),
                commands: &[
                    "airsl-wasm run --policy policy.toml main.lua data/orders.json",
                    "airsl-wasm test --policy policy.toml",
                ],
            },
            Self::Extension => Start {
                files: templates!("extension":
                    "extension.toml", "main.lua", "main_test.lua", "ceiling.toml"),
                commands: &[
                    "airsl-wasm ext doctor --ceiling ceiling.toml .",
                    r#"echo '{"grams": 1200}' | airsl-wasm ext fire --ceiling ceiling.toml . quote"#,
                    "airsl-wasm test --ceiling ceiling.toml --extension .",
                ],
            },
            Self::Tenant => Start {
                files: templates!("tenant":
                    "policies/ceiling.toml", "policies/example.toml",
                    "main.lua", "pricing.lua", "pricing_test.lua"),
                commands: &[
                    "airsl-wasm policy check policies",
                    "airsl-wasm run --tenant example --policy-dir policies main.lua 12",
                    "airsl-wasm test --tenant example --policy-dir policies",
                ],
            },
        }
    }
}

pub fn main(args: &Args) -> Finished {
    let start = args.kind.start();
    let files = files(&start, &args.directory);
    refuse_what_is_there(&files)?;
    for (done, (path, text)) in files.iter().enumerate() {
        if let Err(cause) = create(path, text) {
            // Half a start would be in the way of the next try.
            for (ours, _) in &files[..done] {
                let _ = fs::remove_file(ours);
            }
            let path = path.display();
            return Err(Failure::new(format!("cannot write `{path}`: {cause}")));
        }
    }
    for (path, _) in &files {
        say(format!("wrote {}", one_line(&path.to_string_lossy())))?;
    }
    let place = one_line(&args.directory.to_string_lossy());
    say(format!("\nIn `{place}`, try:"))?;
    for command in start.commands {
        say(format!("  {command}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn files(start: &Start, directory: &Path) -> Vec<(PathBuf, String)> {
    let (name, types) = (extension_name(directory), directory.join(TYPES_DIRECTORY));
    let own = start.files.iter();
    let own = own.map(|(file, text)| (directory.join(file), text.replace(NAME_MARK, &name)));
    let annotations = types::FILES.map(|(file, text)| (types.join(file), text.into()));
    let settings = [
        (
            directory.join(".luarc.json"),
            include_str!("luarc.json").into(),
        ),
        (
            types.join("policy.schema.json"),
            format!("{:#}\n", Policy::schema()),
        ),
    ];
    own.chain(settings).chain(annotations).collect()
}

/// The directory's name, made fit for a manifest.
fn extension_name(directory: &Path) -> String {
    let whole = std::path::absolute(directory).unwrap_or_default();
    let last = whole.file_name().unwrap_or_default().to_string_lossy();
    let words = last.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let mut name = words.join("-").to_ascii_lowercase();
    name.truncate(MAX_NAME_BYTES);
    match name.trim_end_matches('-') {
        "" => "extension".into(),
        name => name.into(),
    }
}

fn refuse_what_is_there(files: &[(PathBuf, String)]) -> Result<(), Failure> {
    let present: Vec<_> = (files.iter())
        .filter(|(path, _)| path.symlink_metadata().is_ok())
        .map(|(path, _)| format!("`{}`", one_line(&path.to_string_lossy())))
        .collect();
    match present.is_empty() {
        true => Ok(()),
        false => Err(Failure::new(format!(
            "nothing was written, because this would replace {}",
            present.join(", ")
        ))),
    }
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let written = File::create_new(path)?.write_all(text.as_bytes());
    written.inspect_err(|_| drop(fs::remove_file(path)))
}
