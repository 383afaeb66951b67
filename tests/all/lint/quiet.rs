//! The linter has nothing to say about this project's own correct Lua.

use super::places;
use crate::support::{Scratch, repository};

#[test]
fn the_projects_lua_has_no_findings() {
    let scratch = Scratch::new();
    let path = repository("benches/workloads");
    assert_eq!(places(&scratch, &[path.to_str().unwrap()]), [""; 0]);
}
