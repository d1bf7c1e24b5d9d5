//! Decides when heap graphs are taken: on request, as a heap grows, periodically, and at an exit.
//! The threads of `graph` do the slow work.
//!
//! | Module | Job |
//! |---|---|
//! | `scheduler`, `job` | Takes each graph from its request to the trace |
//! | `planner`, `history` | Which automatic graphs are due |
//! | `exits` | The processes that are stopped at their exit |
//! | `inventory` | Lists the live blocks |

mod exits;
mod history;
mod inventory;
mod job;
mod planner;
mod scheduler;

pub use scheduler::GraphScheduler;
