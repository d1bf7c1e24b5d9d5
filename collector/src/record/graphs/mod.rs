//! Decides when heap graphs are taken: on request, as a heap grows, periodically, and at an exit.
//! The threads of `graph` do the slow work.
//!
//! | Module | Job |
//! |---|---|
//! | `scheduler`, `job` | Takes each graph through those steps |
//! | `planner`, `history` | Which automatic graphs are due |
//! | `request` | A command that waits for graphs |
//! | `exits` | The processes that are stopped at their exit |
//! | `inventory` | Lists the live blocks |

mod exits;
mod history;
mod inventory;
mod job;
mod planner;
mod request;
mod scheduler;

pub use scheduler::GraphScheduler;
