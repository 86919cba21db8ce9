//! From the text of `-e` to events of one machine.

mod leaders;
mod modifiers;
mod resolve;
mod terms;
mod unknown;
