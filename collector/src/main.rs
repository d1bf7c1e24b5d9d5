use heaptrace_collector::system::spill;

#[global_allocator]
static ALLOCATOR: spill::Allocator = spill::Allocator;

/// An ELF note by which the library knows not to trace this program.
#[repr(C)]
struct Note {
    owner_length: u32,
    data_length: u32,
    kind: u32,
    owner: [u8; 12],
}

#[used]
#[unsafe(link_section = ".note.heaptrace")]
static NOTE: Note =
    Note { owner_length: 10, data_length: 0, kind: 1, owner: *heaptrace_shared::COLLECTOR_NOTE };

fn main() -> std::process::ExitCode {
    heaptrace_collector::cli::main()
}
