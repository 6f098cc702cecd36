use stagerun::{Error, Job};

fn main() -> Result<(), Error> {
    let report = Job::new("stages/orders.toml").param("output_dir", "out").memory(64 << 20).run()?;
    println!("{} records, {} rejected", report.records(), report.rejected());
    for (path, rows) in report.outputs() {
        println!("{path}: {rows} rows");
    }
    Ok(())
}
