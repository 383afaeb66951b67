//! Expands the grammar into a program.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::grammar::{self, MISFITS};

const STATEMENTS: usize = 25;
const DEPTH: u32 = 5;
const MISFIT_CHANCE: f64 = 0.01;
const UNPROTECTED_CHANCE: f64 = 0.15;

pub fn program(seed: u64) -> String {
    let mut generator = Generator {
        random: StdRng::seed_from_u64(seed),
        program: include_str!("prelude.lua").into(),
        expansions: 0,
    };
    for _ in 0..STATEMENTS {
        let template = if generator.random.random_bool(UNPROTECTED_CHANCE) {
            "@S;\n"
        } else {
            "show('caught', pcall(function() @S end));\n"
        };
        generator.expand(template, DEPTH);
    }
    generator.expand("show(i1, i2, i3, n1, n2, s1, s2, table.unpack(l1))\n", 0);
    generator.program
}

struct Generator {
    random: StdRng,
    program: String,
    expansions: usize,
}

impl Generator {
    fn expand(&mut self, template: &str, depth: u32) {
        self.expansions += 1;
        let serial = self.expansions.to_string();
        let mut pieces = template.split('@');
        self.program.extend(pieces.next());
        for piece in pieces {
            let (symbol, rest) = piece.split_at(1);
            match symbol {
                "#" => self.program += &serial,
                _ => {
                    let chosen = self.choose(symbol, depth);
                    self.expand(chosen, depth.saturating_sub(1));
                }
            }
            self.program += rest;
        }
    }

    fn choose(&mut self, symbol: &str, depth: u32) -> &'static str {
        let rule = grammar::rule(symbol);
        let templates = if rule.takes_misfits && self.random.random_bool(MISFIT_CHANCE) {
            MISFITS
        } else if rule.branches.is_empty() || self.random.random_range(0..DEPTH) >= depth {
            rule.leaves
        } else {
            rule.branches
        };
        templates.choose(&mut self.random).unwrap()
    }
}
