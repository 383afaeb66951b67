//! `airsl-wasm serve`, driven over HTTP. Tests that need PostgreSQL are ignored unless asked for.

/// Makes each function of a [`Rig`](rig::Rig) a test on each kind of store.
macro_rules! on_each_store {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test]
            fn $test() {
                super::$test(crate::service::rig::Rig::sqlite());
            })*
        }

        mod postgres {
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $test() {
                super::$test(crate::service::rig::Rig::postgres());
            })*
        }
    };
}

mod access;
mod billing;
mod calls;
mod cluster;
mod fairness;
mod plugins;
mod policies;
mod postgres_kv;
mod postgres_replicas;
pub mod rig;
