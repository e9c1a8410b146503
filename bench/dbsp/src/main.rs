//! Usage: weir-bench-dbsp QUERY RESULT FILE...
//!
//! Runs a query over events in memory, once for each of several batch sizes.  Prints the best size
//! and its CPU seconds, and writes the rows of the result to RESULT.  All files are CSV of integers.

mod queries;

use std::collections::BTreeMap;
use std::{env, fs};

use dbsp::mimalloc::MiMalloc;
use dbsp::typed_batch::{IndexedZSetReader, SpineSnapshot};
use dbsp::{DBData, DBSPHandle, OrdIndexedZSet, OutputHandle};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

const BATCH_SIZES: [usize; 6] = [4_096_000, 1_024_000, 256_000, 64_000, 16_000, 4_000];

type Output<K, V> = OutputHandle<SpineSnapshot<OrdIndexedZSet<K, V>>>;
type Row = Vec<i64>;

struct Outcome {
    cpu_seconds: f64,
    rows: Vec<Row>,
}

/// Of all threads, so the merging of state in the background counts.
fn cpu_seconds() -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call only writes to `time`.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    assert_eq!(status, 0);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Times a transaction for each batch.  Adding up the changes to a result comes after the timing.
fn run<Batch, K: DBData, V: DBData>(
    mut circuit: DBSPHandle,
    output: Output<K, V>,
    batches: impl Iterator<Item = Batch>,
    mut feed: impl FnMut(Batch),
    rows_of: impl Fn(K, V) -> Vec<Row>,
) -> Outcome {
    let mut changes = Vec::new();
    let start = cpu_seconds();
    for batch in batches {
        feed(batch);
        circuit.transaction().expect("the circuit failed");
        changes.extend(output.take_from_all());
    }
    let cpu_seconds = cpu_seconds() - start;

    let mut weights = BTreeMap::new();
    for change in &changes {
        for (key, value, weight) in change.iter() {
            *weights.entry((key, value)).or_insert(0) += weight;
        }
    }
    weights.retain(|_, weight| *weight != 0);
    assert!(weights.values().all(|&weight| weight == 1));
    let rows = weights.into_keys().flat_map(|(k, v)| rows_of(k, v));
    Outcome {
        cpu_seconds,
        rows: rows.collect(),
    }
}

fn read<const WIDTH: usize>(path: &str) -> Vec<[i64; WIDTH]> {
    let text = fs::read_to_string(path).expect("cannot read the events");
    let parse = |line: &str| {
        let mut fields = line.split(',').map(|field| field.parse().ok());
        std::array::from_fn(|_| fields.next().flatten().expect("a field is no integer"))
    };
    text.lines().map(parse).collect()
}

/// Goes down the sizes until one takes twice as long as the best.
fn try_sizes(result: &str, query: impl Fn(usize) -> Outcome) {
    let (mut size, mut best) = (BATCH_SIZES[0], query(BATCH_SIZES[0]));
    for &smaller in &BATCH_SIZES[1..] {
        let outcome = query(smaller);
        assert!(outcome.rows == best.rows, "the result depends on the size");
        if outcome.cpu_seconds < best.cpu_seconds {
            (size, best) = (smaller, outcome);
        } else if outcome.cpu_seconds > 2.0 * best.cpu_seconds {
            break;
        }
    }

    let line = |row: &Row| row.iter().map(i64::to_string).collect::<Vec<_>>().join(",") + "\n";
    let text: String = best.rows.iter().map(line).collect();
    fs::write(result, text).expect("cannot write the result");
    println!("{size} {}", best.cpu_seconds);
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["W1", result, events] => {
            let events = read(events);
            try_sizes(result, |size| queries::w1(&events, size));
        }
        ["W2", result, events] => {
            let events = read(events);
            try_sizes(result, |size| queries::w2(&events, size));
        }
        ["q5", result, bids] => {
            let bids = read(bids);
            try_sizes(result, |size| queries::q5(&bids, size));
        }
        ["q9", result, auctions, bids] => {
            let (auctions, bids) = (read(auctions), read(bids));
            try_sizes(result, |size| queries::q9(&auctions, &bids, size));
        }
        _ => panic!("expected W1, W2, q5 or q9, a file for the result, and the files of events"),
    }
}
