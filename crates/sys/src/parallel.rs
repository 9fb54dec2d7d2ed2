//! Spreads file work over a few short-lived threads. No pool stays behind in the host.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::Result;

const MOST_THREADS: usize = 8;

/// Maps `items` in batches of `batch`, keeping their order. Each thread gets its own `start()` value,
/// for things such as a repository handle that cannot be shared. The first error stops the rest.
pub fn map<T: Sync, S, R: Send>(
    items: &[T],
    batch: usize,
    start: impl Fn() -> Result<S> + Sync,
    each: impl Fn(&mut S, &T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let batches: Vec<_> = items.chunks(batch).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        let (mut state, mut done) = (start()?, Vec::new());
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(batch) = batches.get(index) else { return Ok(done) };
            let results: Result<Vec<R>> = batch.iter().map(|item| each(&mut state, item)).collect();
            done.push((index, results.inspect_err(|_| next.store(batches.len(), Ordering::Relaxed))?));
        }
    };
    let threads = match batches.len() {
        0 => return Ok(Vec::new()),
        1 => 1,
        many => thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(many),
    };
    let shares: Vec<Result<Vec<_>>> = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let own = work();
        let join = |other: thread::ScopedJoinHandle<_>| other.join().unwrap_or_else(|p| std::panic::resume_unwind(p));
        others.into_iter().map(join).chain([own]).collect()
    });
    let mut done: Vec<_> = shares.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    done.sort_unstable_by_key(|(index, _)| *index);
    Ok(done.into_iter().flat_map(|(_, results)| results).collect())
}
