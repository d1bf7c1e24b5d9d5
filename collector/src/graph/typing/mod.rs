//! Gives blocks their types, and edges their fields. An edge where its type has no pointer is doubtful.
//!
//! Vtables name C++ objects. From those and from variables, types are carried along pointers. A
//! block keeps the first type that fits its size, so surer sources go first: vtables, globals,
//! locals, and last the guesses that a plain pointer leads to an array. Each block is followed once.
//!
//! | Module | Job |
//! |---|---|
//! | `classes`, `variables` | Where the search starts: vtables, and variables |
//! | `propagate`, `assign` | Follow a typed block's pointers, and check the types that they promise |
//! | `slots`, `library` | What a word of a type points to, also inside the standard containers |
//! | `text` | Finds the leftovers behind the end of a string |
//! | `typer`, `spelling` | The state that the steps share, and the names of types |

mod assign;
mod classes;
mod library;
mod propagate;
mod slots;
mod spelling;
mod text;
mod typer;
mod variables;

use anyhow::Result;
use hashbrown::HashMap;
use slots::Slots;
use typer::{TypeNames, Typer};

use super::progress::Progress;
use super::scan::Draft;
use super::symbols::{SymbolCache, stamps};
use crate::symbols::types::DebugTypes;
use crate::trace::{BlindSpot, Hides};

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
        symbols: &mut SymbolCache,
        progress: &Progress,
    ) -> Result<Option<BlindSpot>> {
        progress.report("naming types")?;
        self.types.renew(&stamps(&draft.copy));
        let mut typer = Typer {
            copy: &draft.copy,
            graph: &mut draft.graph,
            index: &draft.index,
            types: &mut self.types,
            names: &mut self.names,
            progress,
            steps: 0,
            slots: Slots::default(),
            ids: HashMap::new(),
            fields: HashMap::new(),
            objects: Vec::new(),
            runs: Vec::new(),
            guesses: Vec::new(),
        };
        typer.name_classes(symbols)?;
        typer.start_from_globals();
        typer.propagate()?;
        typer.start_from_locals(&draft.stacks)?;
        while let Some(guess) = typer.guesses.pop() {
            typer.try_guess(guess);
            typer.propagate()?;
        }
        typer.doubt_tails_of_strings()?;
        Ok(self.types.is_spent().then(|| BlindSpot {
            text: "some types are missing, as there is more debug information than one graph reads"
                .into(),
            hides: Hides::Nothing,
        }))
    }
}
