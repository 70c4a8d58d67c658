// The system's allocator hands large blocks back at once, and faulting them in again costs more than using them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    gnn::cli::main()
}
