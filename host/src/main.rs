fn main() -> std::process::ExitCode {
    // Once glibc has seen a block of this size freed, it keeps smaller ones rather than map each batch afresh.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(8 << 20)));
    jsonmill::cli::main()
}
