//! Gives blocks their types, and edges their fields. An edge where its type has no pointer is doubtful.
//!
//! Vtables name C++ objects and Rust's tasks. From those and from variables, types are carried along
//! pointers. A block keeps the first type that fits its size, so surer sources go first: vtables,
//! globals, locals, Rust's generic arguments, guesses, and last the variables that received
//! a block. Each block is followed once.
//!
//! | Module | Job |
//! |---|---|
//! | `classes`, `erased`, `variables`, `allocations`, `receivers` | Where the search starts |
//! | `propagate`, `assign` | Follow a typed block's pointers, and check the types that they promise |
//! | `guesses` | Arrays, and the records around the links of intrusive lists |
//! | `slots`, `slot_cache`, `walk`, `library` | What a word of a type points to, also inside containers |
//! | `unions` | Which member of a union a pointer is |
//! | `tasks` | Makes roots of async tasks |
//! | `text` | Finds the leftovers behind the end of a string |
//! | `naming`, `spelling` | The names of fields, and of types |
//! | `advice` | Says how to build a program that has no types |
//! | `stored` | Does what it can of this for `symbolize` |
//! | `typer` | The state that the steps share |

mod advice;
mod allocations;
mod assign;
mod classes;
mod erased;
mod guesses;
mod library;
mod naming;
mod propagate;
mod receivers;
mod slot_cache;
mod slots;
mod spelling;
mod stored;
mod tasks;
mod text;
mod typer;
mod unions;
mod variables;
mod walk;

use anyhow::Result;
pub use stored::StoredTyping;
use typer::{TypeNames, Typer};

use super::inventory::Inventory;
use super::progress::Progress;
use super::scan::Draft;
use super::symbols::{SymbolCache, stamps};
use crate::symbols::types::DebugTypes;
use crate::trace::{BlindSpot, Hides};

const SPENT: &str =
    "some types are missing, as there is more debug information than one graph reads";

/// What is kept from graph to graph.
#[derive(Default)]
pub struct Typing {
    pub types: DebugTypes,
    pub names: TypeNames,
}

impl Typing {
    pub fn apply(
        &mut self,
        draft: &mut Draft,
        inventory: &Inventory,
        symbols: &mut SymbolCache,
        progress: &Progress,
    ) -> Result<Option<BlindSpot>> {
        progress.report("naming types")?;
        self.types.renew(&stamps(&draft.copy));
        let Draft { copy, graph, index, .. } = draft;
        let mut typer = Typer::new(copy, graph, index, &mut self.types, &mut self.names, progress);
        typer.name_classes(symbols)?;
        let rust = typer.modules_in_rust(symbols);
        let erased = typer.name_erased(&rust)?;
        typer.start_from_globals();
        typer.propagate()?;
        typer.start_from_locals(&draft.stacks)?;
        typer.start_from_allocations(&inventory.callers, &rust)?;
        typer.propagate_and_guess()?;
        typer.start_from_receivers(&inventory.callers, &rust)?;
        typer.propagate_and_guess()?;
        typer.doubt_tails_of_strings()?;
        typer.make_roots_of_tasks(&erased, &draft.reached)?;
        let advice = typer.advice(symbols);
        let spent = || BlindSpot { text: SPENT.into(), hides: Hides::Nothing };
        Ok(advice.or_else(|| self.types.is_spent().then(spent)))
    }
}
