//! The circuits.  Their events are in time order, with times in microseconds and text as numbers.
//!
//! Events are never taken back, so `chain_aggregate` serves for a maximum, and stores no input.
//! Each circuit has one worker, since an exchange between several would only add CPU time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use dbsp::algebra::UnimplementedSemigroup;
use dbsp::dynamic::DynData;
use dbsp::operator::{Fold, Generator};
use dbsp::utils::{Tup2, Tup3, Tup4, Tup6};
use dbsp::{Circuit, DBData, IndexedZSetHandle, RootCircuit, Runtime, Stream, TypedBox, ZWeight};

use crate::{Outcome, run};

const SECOND: i64 = 1_000_000;
const LATENESS: i64 = 4 * SECOND;

fn append<K: DBData, V: DBData>(
    input: &IndexedZSetHandle<K, V>,
    events: impl Iterator<Item = (K, V)>,
) {
    let weighted = events.map(|(key, value)| Tup2(key, Tup2(value, 1)));
    input.append(&mut weighted.collect());
}

/// The time before which no event is still to come.  It lets a circuit drop state.
#[derive(Clone, Default)]
struct Watermark(Arc<AtomicI64>);

impl Watermark {
    fn begin_batch(&self, first_time: i64) {
        self.0.store(first_time - LATENESS, Relaxed);
    }

    fn stream(self, circuit: &RootCircuit) -> Stream<RootCircuit, TypedBox<i64, DynData>> {
        circuit.add_source(Generator::new(move || {
            TypedBox::<i64, DynData>::new(self.0.load(Relaxed))
        }))
    }
}

/// Count, sum and maximum for each minute and region.
pub fn w1(events: &[[i64; 3]], size: usize) -> Outcome {
    let (circuit, (input, output)) = Runtime::init_circuit(1, |circuit| {
        let (amounts, input) = circuit.add_input_indexed_zset::<Tup2<i32, i32>, i32>();
        let totals = amounts.chain_aggregate(
            |&amount, times| Tup3(times, i64::from(amount) * times, amount),
            |Tup3(count, sum, max): Tup3<i64, i64, i32>, &amount, times| {
                let sum = sum + i64::from(amount) * times;
                Tup3(count + times, sum, max.max(amount))
            },
        );
        Ok((input, totals.accumulate_output()))
    })
    .unwrap();
    let keyed = |&[time, region, amount]: &[i64; 3]| {
        let minute = time / (60 * SECOND);
        (Tup2(minute as i32, region as i32), amount as i32)
    };
    run(
        circuit,
        output,
        events.chunks(size),
        |batch| append(&input, batch.iter().map(keyed)),
        |Tup2(minute, region), Tup3(count, sum, max)| {
            let time = i64::from(minute) * 60 * SECOND;
            vec![vec![time, region.into(), count, sum, max.into()]]
        },
    )
}

/// Count and sum for each user.
pub fn w2(events: &[[i64; 2]], size: usize) -> Outcome {
    let (circuit, (input, output)) = Runtime::init_circuit(1, |circuit| {
        let (amounts, input) = circuit.add_input_indexed_zset::<i32, i32>();
        let totals = amounts.chain_aggregate(
            |&amount, times| Tup2(times, i64::from(amount) * times),
            |Tup2(count, sum): Tup2<i64, i64>, &amount, times| {
                Tup2(count + times, sum + i64::from(amount) * times)
            },
        );
        Ok((input, totals.accumulate_output()))
    })
    .unwrap();
    let keyed = |&[user, amount]: &[i64; 2]| (user as i32, amount as i32);
    run(
        circuit,
        output,
        events.chunks(size),
        |batch| append(&input, batch.iter().map(keyed)),
        |user, Tup2(count, sum)| vec![vec![user.into(), count, sum]],
    )
}

/// The auctions with the most bids in each window of five slides.
///
/// A batch adds up equal rows, so the weight of an auction under a slide is its number of bids.
/// Only those sums are copied to the five windows.
pub fn q5(bids: &[[i64; 2]], size: usize) -> Outcome {
    const SLIDE: i64 = 2 * SECOND;
    type Leaders = Tup2<ZWeight, Vec<i64>>;

    fn challenge(Tup2(most, leaders): &mut Leaders, &auction: &i64, bids: ZWeight) {
        if bids > *most {
            *most = bids;
            leaders.clear();
        }
        if bids == *most {
            leaders.push(auction);
        }
    }

    let watermark = Watermark::default();
    let bound = watermark.clone();
    let (circuit, (input, output)) = Runtime::init_circuit(1, move |circuit| {
        let bound = bound.stream(circuit);
        let (slides, input) = circuit.add_input_indexed_zset::<i64, i64>();
        let windows = slides.flat_map_index(|(&slide, &auction): (&i64, &i64)| {
            (1..=5).map(move |ahead: i64| ((slide + ahead) * SLIDE, auction))
        });
        windows.accumulate_integrate_trace_retain_keys(&bound, |end: &i64, time: &i64| end > time);
        let fold = Fold::<i64, Leaders, UnimplementedSemigroup<Leaders>, _, _>::new(
            Leaders::default(),
            challenge,
        );
        Ok((input, windows.aggregate(fold).accumulate_output()))
    })
    .unwrap();
    run(
        circuit,
        output,
        bids.chunks(size),
        |batch| {
            watermark.begin_batch(batch[0][0]);
            append(&input, batch.iter().map(|&[time, id]| (time / SLIDE, id)));
        },
        |end, Tup2(bids, leaders)| leaders.iter().map(|&id| vec![end, id, bids]).collect(),
    )
}

/// The highest bid that each auction got while it was open, and of equal ones the first.
pub fn q9(auctions: &[[i64; 5]], bids: &[[i64; 5]], size: usize) -> Outcome {
    type Four = Tup4<i64, i64, i64, i64>;
    type Offer = Tup6<i64, i64, i64, i64, i64, i64>;

    fn offer(id: &i64, auction: &Four, bid: &Four) -> Option<(i64, Offer)> {
        let (&Tup4(opens, expires, item, seller), &Tup4(time, n, bidder, price)) = (auction, bid);
        let in_time = (opens..=expires).contains(&time);
        in_time.then_some((*id, Tup6(price, -n, time, bidder, item, seller)))
    }

    let watermark = Watermark::default();
    let bound = watermark.clone();
    let (circuit, (inputs, output)) = Runtime::init_circuit(1, move |circuit| {
        let bound = bound.stream(circuit);
        let (auctions, auctions_input) = circuit.add_input_indexed_zset::<i64, Four>();
        let (bids, bids_input) = circuit.add_input_indexed_zset::<i64, Four>();
        auctions.accumulate_integrate_trace_retain_values(&bound, |a: &Four, t: &i64| a.1 >= *t);
        bids.accumulate_integrate_trace_retain_values(&bound, |b: &Four, t: &i64| b.0 >= *t);
        let winners = auctions.join_index(&bids, offer).chain_aggregate(
            |offer: &Offer, _| *offer,
            |best: Offer, offer: &Offer, _| best.max(*offer),
        );
        Ok(((auctions_input, bids_input), winners.accumulate_output()))
    })
    .unwrap();
    let keyed = |&[id, time, a, b, c]: &[i64; 5]| (id, Tup4(time, a, b, c));
    let mut waiting = auctions;
    run(
        circuit,
        output,
        bids.chunks(size),
        |batch| {
            let (first, last) = (batch[0][1], batch[batch.len() - 1][1]);
            let due;
            (due, waiting) = waiting.split_at(waiting.partition_point(|a| a[1] <= last));
            watermark.begin_batch(first);
            append(&inputs.0, due.iter().map(keyed));
            append(&inputs.1, batch.iter().map(keyed));
        },
        |id, Tup6(price, minus_n, time, bidder, item, seller)| {
            vec![vec![id, item, seller, bidder, price, time, -minus_n]]
        },
    )
}
