fn main() -> std::process::ExitCode {
    jsonmill::cli::main()
}
