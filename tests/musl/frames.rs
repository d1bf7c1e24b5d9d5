//! The layouts that are read from machine code, against the unwind tables of code that has both.

use gimli::{BaseAddresses, CfaRule, CieOrFde, EhFrame, NativeEndian, Register, RegisterRule};
use gimli::{UnwindContext, UnwindSection, UnwindTableRow, X86_64};
use heaptrace_shared::arch::frames::{Code, Frame, Layout, SAVED_REGISTERS};
use heaptrace_shared::{eh_frame, musl};
use iced_x86::{Decoder, FlowControl};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol};

use crate::support::have;

/// Of the places after a call.
#[derive(Debug, Default)]
struct Tally {
    right: usize,
    unknown: usize,
    wrong: Vec<String>,
}

/// Either base may be used where a function has a frame pointer.
fn agrees(layout: Layout, row: &UnwindTableRow<usize>) -> bool {
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return false };
    let saved = SAVED_REGISTERS.map(|it| match row.register(Register(it as u16)) {
        Some(RegisterRule::Offset(offset)) => Some(-offset as u32),
        _ => None,
    });
    let is_same_base = layout.is_from_fp == (register == X86_64::RBP);
    layout.saved == saved
        && if is_same_base { i64::from(layout.offset) == offset } else { !layout.is_from_fp }
}

fn compare(path: &str) -> Tally {
    let bytes = std::fs::read(path).unwrap();
    let file = ElfFile64::<object::Endianness>::parse(&*bytes).unwrap();
    let [text, tables] = [".text", ".eh_frame"].map(|it| file.section_by_name(it).unwrap());
    let from =
        |address: u64| text.data().ok()?.get(address.checked_sub(text.address())? as usize..);
    let read = |address: u64| from(address)?.first_chunk().copied();
    let exits = file.dynamic_symbols().filter(|it| musl::EXITS.contains(&it.name().unwrap()));
    let exits = Vec::from_iter(exits.map(|it| it.address()..it.address() + it.size()));
    let code = Code { read: &read, exits: &exits };

    let section = EhFrame::new(tables.data().unwrap(), NativeEndian);
    let bases = BaseAddresses::default().set_eh_frame(tables.address());
    let (mut entries, mut context) = (section.entries(&bases), UnwindContext::new());
    let (mut tally, mut functions) = (Tally::default(), Vec::new());
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(entry) = entry else { continue };
        let entry = entry.parse(EhFrame::cie_from_offset).unwrap();
        functions.push(entry.initial_address());
        let Some(body) =
            from(entry.initial_address()).and_then(|it| it.get(..entry.len() as usize))
        else {
            continue;
        };
        let is_call = |it| matches!(it, FlowControl::Call | FlowControl::IndirectCall);
        for call in Decoder::with_ip(64, body, entry.initial_address(), 0) {
            if !is_call(call.flow_control()) || call.next_ip() == entry.end_address() {
                continue;
            }
            let row = entry.unwind_info_for_address(&section, &bases, &mut context, call.ip());
            match code.frame(call.next_ip(), true) {
                Some(Frame::Ordinary(it)) if agrees(it, row.unwrap()) => tally.right += 1,
                Some(Frame::Ordinary(it)) => tally.wrong.push(format!("{:x} {it:?}", call.ip())),
                _ => tally.unknown += 1,
            }
        }
    }

    // The same entries are found without knowing where their section is.
    let word = |at: u64| Some(u32::from_ne_bytes(*bytes.get(at as usize..)?.first_chunk()?));
    let found = eh_frame::entries(0..tables.address() + tables.size() + 4096, word);
    assert!(found.map(|it| it.function).eq(functions.into_iter().rev()));
    tally
}

#[test]
fn layouts_agree_with_the_compilers_tables() {
    let library = "/usr/lib/x86_64-linux-gnu/libz.so.1";
    if have(library) {
        let tally = compare(library);
        assert!(tally.right > 300 && tally.unknown < tally.right / 20, "{tally:#?}");
        assert_eq!(tally.wrong, [""; 0]);
    }
}
