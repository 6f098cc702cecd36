//! What a run does for its queries before its stages start, and after they have ended.

use std::io;

use crate::diagnostic::{IoContext, Result};
use crate::operator::StageContext;

/// Reads into temporary files the results from databases that the job also loads. Each query then sees its tables as they
/// were before the run, and holds no lock that a load could wait for.
pub fn fetch_ahead_of_loads(context: &StageContext) -> Result {
    for (index, file) in context.files.iter().enumerate() {
        let source = &context.sources[file.source];
        if source.query_of(file).is_some_and(|input| input.precedes_loads())
            && let Some(copy) = &source.state_of(index).stream_copy
        {
            copy.keep_in(Some(&context.store.temp_dir)).cannot("spill to", &context.store.temp_dir)?;
            let mut result = source.bytes(&context.files, index, Default::default())?;
            io::copy(&mut result.reader, &mut io::sink()).cannot("read", &result.path)?;
        }
    }
    Ok(())
}

/// Stops the queries that a run which has failed leaves running.
pub fn cancel(context: &StageContext) {
    context.sources.iter().filter_map(|source| source.query.as_ref()).for_each(|input| input.query.cancel());
}
