//! The comments that speak to the linter, such as `-- airsl-lint: ignore refused`.

use std::collections::{HashMap, HashSet};

use clap::ValueEnum;

use super::finding::{Finding, Rule};
use super::spelling::closest;
use super::syntax::Comment;
use crate::terminal::excerpt::Source;

const MARK: &str = "airsl-lint:";
const VERBS: [&str; 4] = ["ignore", "ignore-file", "global", "module"];

#[derive(Default)]
pub struct Directives {
    /// By line, or under `None` for the whole file.
    ignored: HashMap<Option<usize>, HashSet<Rule>>,
    pub globals: Vec<String>,
    pub modules: Vec<String>,
    /// Whether the file is marked `---@meta`: it only describes what a host provides.
    pub is_meta: bool,
}

pub fn dotted_name(text: &str) -> Result<String, &'static str> {
    let is_name = |part: &str| {
        part.starts_with(|c: char| !c.is_ascii_digit())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match text.split('.').all(is_name) {
        true => Ok(text.into()),
        false => Err("expected a Lua name, or names with dots between them"),
    }
}

fn rules(names: &[&str]) -> Result<Vec<Rule>, String> {
    if names.is_empty() {
        return Ok(Rule::value_variants().into());
    }
    let unknown = |name| {
        let known: Vec<_> = Rule::value_variants()
            .iter()
            .map(|rule| rule.name())
            .collect();
        format!("`{name}` is not a rule; those are {}", known.join(", "))
    };
    let parse = |name: &&str| Rule::from_str(name, false).map_err(|_| unknown(name.to_string()));
    names.iter().map(parse).collect()
}

impl Directives {
    /// Also gives a finding for each directive that cannot be followed.
    pub fn read(source: &Source, comments: &[Comment]) -> (Self, Vec<Finding>) {
        let (mut directives, mut problems) = (Self::default(), Vec::new());
        for comment in comments {
            let text = source.text()[comment.span.clone()].trim_start_matches('-');
            directives.is_meta |= text.split_whitespace().next() == Some("@meta");
            let Some(words) = text.trim_start().strip_prefix(MARK) else {
                continue;
            };
            if let Err(problem) = directives.follow(words, source.line_at(comment.subject)) {
                problems.push(Finding::new(Rule::BadDirective, &comment.span, problem));
            }
        }
        (directives, problems)
    }

    fn follow(&mut self, text: &str, line: usize) -> Result<(), String> {
        // After a second `--` comes the author's reason.
        let text = text.split_once("--").map_or(text, |(words, _)| words);
        let mut words = text.split([' ', '\t', ',']).filter(|word| !word.is_empty());
        let (verb, names) = (words.next().unwrap_or_default(), Vec::from_iter(words));
        match verb {
            "ignore" | "ignore-file" => {
                let place = (verb == "ignore").then_some(line);
                let rules = rules(&names)?;
                self.ignored.entry(place).or_default().extend(rules);
            }
            "global" | "module" if names.is_empty() => {
                return Err(format!("`{verb}` needs at least one name"));
            }
            "global" => {
                for name in names {
                    let checked = dotted_name(name).map_err(|why| format!("`{name}`: {why}"));
                    self.globals.push(checked?);
                }
            }
            "module" => self.modules.extend(names.into_iter().map(Into::into)),
            _ => {
                let meant = closest(verb, VERBS).map(|meant| format!("; did you mean `{meant}`?"));
                let (known, meant) = (VERBS.join(", "), meant.unwrap_or_default());
                return Err(format!("a directive starts with one of {known}{meant}"));
            }
        }
        Ok(())
    }

    pub fn ignores(&self, rule: Rule, line: usize) -> bool {
        let holds = |place| {
            self.ignored
                .get(&place)
                .is_some_and(|rules| rules.contains(&rule))
        };
        holds(None) || holds(Some(line))
    }
}
