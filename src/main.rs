fn main() -> std::process::ExitCode {
    stagerun::main()
}
