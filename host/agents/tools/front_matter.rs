//! Reading the front matter of a Markdown file, and changing some of its fields.

use std::ops::Range;

use serde_json::{Map, Value, json};

use super::Gated;
use crate::HostResult;

/// A Markdown text in its parts.
pub(super) struct Document<'a> {
    /// The `airsstack` module that reads `front`.
    format: &'static str,
    front: &'a str,
    pub body: &'a str,
}

impl<'a> Document<'a> {
    pub fn split(text: &'a str) -> Self {
        // After a blank line, `---` is a rule unless a field follows it.
        let trimmed = text.trim_start();
        let has_field = trimmed.lines().nth(1).is_some_and(starts_with_field);
        let head = if has_field { trimmed } else { text };
        let fenced = |(fence, format): (&str, &'static str)| {
            let mut lines = head.split_inclusive('\n');
            let start = lines.next().filter(|line| line.trim_end() == fence)?.len();
            let mut end = start;
            for line in lines {
                if line.trim_end() == fence {
                    let (front, body) = (&head[start..end], &head[end + line.len()..]);
                    return Some(Self {
                        format,
                        front,
                        body,
                    });
                }
                end += line.len();
            }
            None
        };
        let fences = [("---", "yaml"), ("+++", "toml")];
        fences.into_iter().find_map(fenced).unwrap_or(Self {
            format: "yaml",
            front: "",
            body: text,
        })
    }

    pub async fn fields(&self, gated: &mut Gated<'_>) -> HostResult<Map<String, Value>> {
        if self.front.trim().is_empty() {
            return Ok(Map::new());
        }
        let json: String = gated.call("decode", (self.format, self.front)).await?;
        Ok(serde_json::from_str::<Option<_>>(&json)?.unwrap_or_default())
    }

    pub fn heading(&self) -> Option<&'a str> {
        self.body.lines().find_map(|line| line.strip_prefix("# "))
    }

    /// The front matter between its fences, with `given` set. Every other line stays as it is.
    pub async fn front_with(
        &self,
        gated: &mut Gated<'_>,
        given: Vec<(&str, Value)>,
    ) -> HostResult<String> {
        let is_toml = self.format == "toml";
        let mut fields = self.fields(gated).await?;
        let mut lines = Vec::from_iter(self.front.lines().map(str::to_owned));
        for (name, value) in given {
            if fields.get(name) == Some(&value) {
                continue;
            }
            let entry: String = match is_toml {
                true => format!("{name} = {value}"),
                false => {
                    gated
                        .call("to_yaml", (json!({ name: value }).to_string(),))
                        .await?
                }
            };
            // In TOML, what follows the header of a table belongs to that table.
            let table = lines
                .iter()
                .position(|line| is_toml && line.starts_with('['));
            let end = table.unwrap_or(lines.len());
            let place = lines_of(name, &lines[..end]).unwrap_or(end..end);
            lines.splice(place, entry.lines().map(str::to_owned));
            fields.insert(name.into(), value);
        }
        let front = lines.join("\n") + "\n";
        let edited = Document {
            format: self.format,
            front: &front,
            body: "",
        };
        if edited.fields(gated).await.ok() != Some(fields) {
            return Err(
                "the note's front matter cannot be changed line by line; edit the file".into(),
            );
        }
        let fence = if is_toml { "+++" } else { "---" };
        Ok(format!("{fence}\n{front}{fence}\n"))
    }
}

fn starts_with_field(line: &str) -> bool {
    let after_name = line.trim_start_matches(|c: char| c.is_alphanumeric() || "_-".contains(c));
    after_name.trim_start().starts_with([':', '='])
}

/// The lines that hold a top-level field, less any comments and blank lines after it.
fn lines_of(name: &str, lines: &[String]) -> Option<Range<usize>> {
    let start = lines.iter().position(|line| {
        let key = line.split_once([':', '=']).map(|(key, _)| key.trim_end());
        key.is_some_and(|key| key.trim_matches(['"', '\'']) == name)
    })?;
    let mut end = start + 1;
    for (at, line) in lines.iter().enumerate().skip(end) {
        match line.trim_start().chars().next() {
            None | Some('#') => {}
            _ if line.starts_with([' ', '\t', '-', ']']) => end = at + 1,
            _ => break,
        }
    }
    Some(start..end)
}

#[cfg(test)]
mod tests {
    use super::Document;

    #[test]
    fn after_a_blank_line_a_fence_needs_a_field() {
        let note = Document::split("\n---\ntitle: Tea\n---\nBody");
        assert_eq!((note.front, note.body), ("title: Tea\n", "Body"));
        let ruled = "\n---\n# Tea: hot\n---\nBody";
        assert_eq!(Document::split(ruled).body, ruled);
    }
}
