//! The rules about globals and fields that do not exist.

use std::collections::HashSet;

use airsl_wasm::{Access, Policy};

use super::finding::{Finding, Rule};
use super::project::Surroundings;
use super::sandbox::{Sandbox, Vocabulary};
use super::spelling::{closest, slip_of};
use super::syntax::{ANY, Facts, Name, Read, TEST_LIBRARY};
use crate::run::why_no_require;
use crate::terminal::Failure;
use crate::test::library_functions;

/// The most of a project's own names that a misspelt one is compared with.
const MAX_CANDIDATES: usize = 2000;
/// What older versions of Lua and LuaJIT have, with what takes its place in Lua 5.4.
const OF_OTHER_LUAS: [(&str, Option<&str>); 22] = [
    ("unpack", Some("table.unpack")),
    ("loadstring", Some("load")),
    ("setfenv", None),
    ("getfenv", None),
    ("module", None),
    ("newproxy", None),
    ("gcinfo", None),
    ("bit", None),
    ("bit32", None),
    ("jit", None),
    ("debug.setfenv", None),
    ("debug.getfenv", None),
    ("math.mod", Some("math.fmod")),
    ("math.atan2", Some("math.atan")),
    ("math.pow", None),
    ("math.log10", None),
    ("math.frexp", None),
    ("math.ldexp", None),
    ("package.loaders", Some("package.searchers")),
    ("string.gfind", Some("string.gmatch")),
    ("table.getn", None),
    ("table.maxn", None),
];

pub struct Names {
    own: Vocabulary,
    /// What other settings would give, narrowest first, each with the way to get it.
    wider: Vec<(Vocabulary, &'static str)>,
    why_no_require: Option<&'static str>,
}

/// The first part of a name that does not exist.
struct Missing<'a> {
    read: &'a Read,
    /// The index of that part.
    at: usize,
    /// The name up to and with it.
    dotted: String,
    /// Whether the script adds names to that table which are only known at run time.
    may_be_made: bool,
}

impl Missing<'_> {
    fn part(&self) -> &str {
        &self.read.name.0[self.at].0
    }

    fn of_other_luas(&self) -> Option<Option<&'static str>> {
        let known = OF_OTHER_LUAS.iter().find(|(name, _)| *name == self.dotted);
        known.map(|(_, successor)| *successor)
    }
}

/// The last parts of those of `names` that are directly in `table`, which is empty for the globals.
fn members<'a>(names: impl Iterator<Item = &'a str>, table: &str) -> impl Iterator<Item = &'a str> {
    names.filter_map(move |name| {
        let (holder, member) = name.rsplit_once('.').unwrap_or(("", name));
        (holder == table).then_some(member)
    })
}

impl Names {
    pub fn new(sandbox: &Sandbox) -> Result<Self, Failure> {
        let policy = &sandbox.policy;
        let any_tool = policy.grants().clone().allow_tool("server.tool".parse()?);
        let others = [
            (
                policy.clone().with_access(Access::Stdout),
                "allow it with --allow-access stdout",
            ),
            (
                policy.clone().with_grants(any_tool),
                "it comes with --servers and --allow-tool",
            ),
            (Policy::confined(), "--policy confined has it"),
            (Policy::standard(), "--policy standard has it"),
        ];
        let mut wider = Vec::new();
        for (other, advice) in others {
            wider.push((sandbox.vocabulary(&other)?, advice));
        }
        let mut own = sandbox.vocabulary(policy)?;
        own.insert(TEST_LIBRARY.into(), true);
        own.extend(library_functions().map(|name| (format!("{TEST_LIBRARY}.{name}"), false)));
        Ok(Self {
            own,
            wider,
            why_no_require: why_no_require(policy, true),
        })
    }

    /// Whether `name` is the sandbox's own, and has not been replaced.
    pub fn is_the_sandboxs(&self, name: &Name, around: &Surroundings) -> bool {
        self.own.contains_key(&name.dotted())
            && !around.has_stand_in(&name.dotted())
            && !(1..=name.0.len()).any(|count| around.defines(&name.first(count)))
    }

    pub fn judge(&self, facts: &Facts, around: &Surroundings) -> Vec<Finding> {
        let missing = facts.reads.iter();
        let missing: Vec<_> = missing
            .filter_map(|read| self.missing(read, facts, around))
            .collect();
        // Such a file keeps branches for other versions of Lua, which are not taken here.
        let is_portable = missing
            .iter()
            .any(|name| facts.tested.contains(&name.dotted))
            || (facts.reads.iter()).any(|read| read.name.parts().eq(["_VERSION"]));
        let mut places = HashSet::new();
        let mut findings: Vec<_> = missing
            .iter()
            .filter(|name| {
                !(is_portable && name.read.is_conditional && name.of_other_luas().is_some())
            })
            .filter(|name| places.insert(name.read.name.0[name.at].1.clone()))
            .filter_map(|name| self.describe(name, facts, around))
            .collect();
        findings.extend(self.misspelt_assignments(facts, around));
        findings
    }

    fn missing<'a>(
        &self,
        read: &'a Read,
        facts: &Facts,
        around: &Surroundings,
    ) -> Option<Missing<'a>> {
        for at in 0..read.name.0.len() {
            let dotted = read.name.first(at + 1);
            if around.defines(&dotted) {
                return None;
            }
            match self.own.get(&dotted) {
                Some(true) => {}
                Some(false) => return None,
                None => {
                    let may_be_made = match at {
                        0 => facts.may_define_any || around.defines(ANY),
                        _ => around.defines(&format!("{}.{ANY}", read.name.first(at))),
                    };
                    return (!around.declares(&dotted)).then_some(Missing {
                        read,
                        at,
                        dotted,
                        may_be_made,
                    });
                }
            }
        }
        None
    }

    fn describe(&self, name: &Missing, facts: &Facts, around: &Surroundings) -> Option<Finding> {
        let (dotted, part) = (&name.dotted, name.part());
        let (table, span) = (name.read.name.first(name.at), &name.read.name.0[name.at].1);
        let is_optional = name.may_be_made || facts.tested.contains(dotted);
        let wider = self
            .wider
            .iter()
            .find(|(names, _)| names.contains_key(dotted));
        if let Some((_, advice)) = wider {
            let advice = self
                .why_no_require
                .filter(|_| dotted == "require")
                .unwrap_or(advice);
            let message = format!("`{dotted}` does not exist under this policy");
            return (!is_optional)
                .then(|| Finding::new(Rule::NotInPolicy, span, message).with_help(advice));
        }
        let finding = match name.at {
            0 => Finding::new(
                Rule::UndefinedGlobal,
                span,
                format!("`{part}` is not defined"),
            ),
            _ => Finding::new(
                Rule::UnknownField,
                span,
                format!("`{table}` has no `{part}`"),
            ),
        };
        if let Some(successor) = name.of_other_luas() {
            let instead = successor.map_or(String::new(), |new| format!("; use `{new}`"));
            return (!is_optional)
                .then(|| finding.with_help(format!("Lua 5.4 does not have it{instead}")));
        }
        let known = self.own.keys().map(String::as_str);
        // A name that the script makes may well be like another of its own.
        let own_names = if name.may_be_made { 0 } else { MAX_CANDIDATES };
        let known = known.chain(around.names().take(own_names));
        let locals = facts
            .locals_at(name.read)
            .take(own_names)
            .filter(|_| name.at == 0);
        let candidates = members(known, &table).chain(locals);
        // A script may make a name or test for one, but hardly one so like another.
        let meant = match is_optional {
            true => Some(slip_of(part, candidates)?.into()),
            false => (self.elsewhere(name)).or_else(|| closest(part, candidates).map(Into::into)),
        };
        let declare = format!("if the host provides it, declare it with --global {dotted}");
        let mut finding = finding.with_help(declare).suggesting(meant);
        if facts.computed_keys.contains(&span.start) {
            let key = finding.replacement.filter(|meant| !meant.contains('.'));
            finding.replacement = key.map(|key| format!("{key:?}"));
        }
        Some(finding)
    }

    /// `airsstack.json` for the global `json`, and `math.floor` for `floor`.
    fn elsewhere(&self, name: &Missing) -> Option<String> {
        let is_meant = |known: &&String| {
            (known.split_once('.')).is_some_and(|(_, field)| name.at == 0 && field == name.part())
        };
        self.own.keys().find(is_meant).cloned()
    }

    /// `totl = total + 1` makes a global that nothing reads.
    fn misspelt_assignments(&self, facts: &Facts, around: &Surroundings) -> Vec<Finding> {
        let judge = |assignment: &Read| {
            let [(name, span)] = &assignment.name.0[..] else {
                return None;
            };
            if around.reads(name) || self.own.contains_key(&**name) || around.declares(name) {
                return None;
            }
            let meant = slip_of(name, facts.locals_at(assignment))?;
            let message = format!("this sets a new global `{name}`, which is never read");
            Some(Finding::new(Rule::UndefinedGlobal, span, message).suggesting(Some(meant.into())))
        };
        facts.assignments.iter().filter_map(judge).collect()
    }
}
