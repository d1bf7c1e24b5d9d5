//! What a trace says, for people and for other programs.
//!
//! `report` is text and JSON, `top` a live screen and `view` an HTML page. `export` writes other
//! tools' formats. `streams` and `serve` also follow a running recording, as a
//! [`Follower`](crate::trace::Follower).

pub mod export;
pub mod report;
pub mod serve;
pub mod streams;
pub mod terminal;
pub mod top;
pub mod view;
