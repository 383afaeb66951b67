//! One instance of the component, and the accounting around it.

mod bindings;
mod breach;
mod cost;
mod gate;
mod host;
mod image;
mod instance;
mod meter;
mod post_mortem;
mod request;

pub(crate) use self::bindings::{GuestPre, wit};
pub(crate) use self::cost::*;
pub(crate) use self::gate::{Fault, Gate, Need, allowed};
pub(crate) use self::host::{Carried, Host, linker};
pub(crate) use self::image::Image;
pub(crate) use self::instance::{Checkpoint, Instance};
pub(crate) use self::meter::Stop;
pub(crate) use self::request::{Answer, Task, settings};
