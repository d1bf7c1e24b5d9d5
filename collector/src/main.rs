fn main() -> std::process::ExitCode {
    heaptrace_collector::cli::main()
}
