//! The topic bus. Tests with `nats` in their names need `nats-server`, and are ignored by default.

/// Makes a test on each store out of each function that takes a `Rig`.
macro_rules! on_both_stores {
    ($($name:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $name() { super::$name(&super::Rig::sqlite()) })*
        }
        mod nats {
            $(#[test] #[ignore = "needs nats-server"] fn $name() { super::$name(&super::Rig::nats()) })*
        }
    };
}

mod cluster;
mod commands;
mod connections;
mod crashes;
mod grants;
mod handlers;
mod nats_server;
mod projects;
mod retention;
pub mod rig;
mod serving;
mod stores;
mod waiting;
