//! `file_read`, `file_write`, `file_edit` and `file_list`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Gated, MAX_RESULT_BYTES, spec, typed_as};
use crate::HostResult;
use crate::agents::message::typed;
use crate::agents::{RunContext, Tool, ToolSpec, async_trait};

#[derive(Deserialize)]
struct Place {
    path: Option<String>,
}

fn path() -> Value {
    typed_as("string", "Relative to the workspace.")
}

fn whole(text: String) -> HostResult<String> {
    match text.len() {
        ..=MAX_RESULT_BYTES => Ok(text),
        bytes => {
            Err(format!("the result is {bytes} bytes, over the limit of {MAX_RESULT_BYTES}").into())
        }
    }
}

pub struct FileRead;

#[async_trait]
impl Tool for FileRead {
    fn spec(&self) -> ToolSpec {
        let properties = json!({ "path": path() });
        spec("file_read", "Read a text file.", properties, &["path"])
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        let path = typed::<Place>(args)?.path.unwrap_or_default();
        let mut gated = Gated::open(run).await?;
        whole(gated.read(&path).await?)
    }
}

pub struct FileList;

#[async_trait]
impl Tool for FileList {
    fn spec(&self) -> ToolSpec {
        let description = "List a folder. The names of folders end in a slash.";
        spec("file_list", description, json!({ "path": path() }), &[])
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        let path = typed::<Place>(args)?.path.unwrap_or_default();
        let mut gated = Gated::open(run).await?;
        whole(gated.list(&path).await?.join("\n"))
    }
}

pub struct FileWrite;

#[derive(Deserialize)]
struct Write {
    path: String,
    content: String,
}

#[async_trait]
impl Tool for FileWrite {
    fn spec(&self) -> ToolSpec {
        spec(
            "file_write",
            "Create or replace a text file.",
            json!({ "path": path(), "content": { "type": "string" } }),
            &["path", "content"],
        )
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        let Write { path, content } = typed(args)?;
        let mut gated = Gated::open(run).await?;
        gated.write(&path, &content).await?;
        Ok(format!("Wrote {} bytes.", content.len()))
    }
}

pub struct FileEdit;

#[derive(Deserialize)]
struct Edit {
    path: String,
    old_string: String,
    new_string: String,
}

#[async_trait]
impl Tool for FileEdit {
    fn spec(&self) -> ToolSpec {
        spec(
            "file_edit",
            "Change one passage of a text file, and leave the rest as it is.",
            json!({
                "path": path(),
                "old_string": typed_as("string", "The exact passage. The file must have it just once."),
                "new_string": typed_as("string", "What takes its place."),
            }),
            &["path", "old_string", "new_string"],
        )
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        let Edit {
            path,
            old_string: mut old,
            new_string: mut new,
        } = typed(args)?;
        if old.is_empty() {
            return Err("`old_string` is empty".into());
        }
        let mut gated = Gated::open(run).await?;
        let mut text = gated.read(&path).await?;
        // Models write LF, whatever the file has.
        if text.contains("\r\n") && text.matches("\r\n").count() == text.matches('\n').count() {
            let with_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
            (old, new) = (with_crlf(&old), with_crlf(&new));
        }
        let Some(start) = text.find(&old) else {
            return Err(format!("`{path}` does not have `old_string`; spaces count").into());
        };
        if text.rfind(&old) != Some(start) {
            return Err(format!(
                "`{path}` has `old_string` more than once; add some of the text around it"
            )
            .into());
        }
        let line = text[..start].matches('\n').count() + 1;
        text.replace_range(start..start + old.len(), &new);
        gated.replace(&path, &text).await?;
        Ok(format!("Edited {path} at line {line}."))
    }
}
