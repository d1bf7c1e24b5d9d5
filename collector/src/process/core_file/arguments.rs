//! The command line in a core.
//!
//! A note has its first 80 bytes, but not where its words end, without which a secret can't be masked.
//! So it is read from where the kernel has put it, at the top of the main thread's stack:
//!
//! ```text
//! number of arguments | their addresses, 0 | those of the variables, 0 | the auxiliary vector | text
//! ```

use nix::libc;

use super::dump::Dump;
use super::notes::Notes;
use crate::process::Memory;

/// How much of the stack is searched.
const MOST_BYTES: u64 = 4 << 20;
const LONGEST_ARGUMENT: usize = 128 << 10;
const MOST_ARGUMENTS: usize = 4096;
/// A lower word is no address.
const LOWEST_ADDRESS: u64 = 1 << 20;

/// `None` if it is missing, or the program has moved it.
pub fn command(dump: &Dump, notes: &Notes) -> Option<Vec<String>> {
    // These bytes lie between the vector and the text.
    let top = notes.told(libc::AT_RANDOM)? & !7;
    let stack = &dump.segment_at(top)?.range;
    let start = stack.start.max(top.saturating_sub(MOST_BYTES));
    let words: Vec<u64> = <dyn Memory>::array(dump, start, (top - start) as usize / 8)?;
    let head = notes.auxiliary.get(..8)?;
    let words = &words[..words.windows(head.len()).rposition(|it| it == head)?];
    let count = words.iter().rposition(|word| (1..LOWEST_ADDRESS).contains(word))?;
    let addresses = words[count + 1..].iter().take((words[count] as usize).min(MOST_ARGUMENTS));
    // `getopt` changes their order.
    let mut addresses = Vec::from_iter(addresses.copied().take_while(|&it| it != 0));
    addresses.sort_unstable();
    let (mut command, mut next) = (Vec::new(), *addresses.first()?);
    for address in addresses {
        // After a title, the others lead into its middle.
        if address != next || !(top..stack.end).contains(&address) {
            break;
        }
        let text = dump.text(address, LONGEST_ARGUMENT)?;
        next += text.len() as u64 + 1;
        command.push(String::from_utf8_lossy(&text).into_owned());
    }
    Some(command).filter(|it| it.first().is_some_and(|word| !word.is_empty()))
}
