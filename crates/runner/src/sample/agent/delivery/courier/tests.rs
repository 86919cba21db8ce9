use super::*;
use std::sync::mpsc::{Receiver, Sender, channel};

/// Tells of each attempt, and then waits to be told its outcome.
struct Scripted {
    attempts: Sender<String>,
    outcomes: Receiver<Option<Retry>>,
}

impl Destination for Scripted {
    fn describe(&self, _: u64) -> String {
        "parcels".to_owned()
    }

    fn deliver(&mut self, parcel: &Parcel) -> Result<(), Failure> {
        _ = self.attempts.send(parcel.address.clone());
        let retry = self.outcomes.recv().unwrap_or(Some(Retry::Never));
        retry.map_or(Ok(()), |retry| Err(Failure { why: Diagnostic::without_help("refused"), retry }))
    }
}

struct Rig {
    courier: Courier,
    attempts: Receiver<String>,
    outcomes: Sender<Option<Retry>>,
}

/// With room for two waiting parcels.
const PATIENT: Patience = Patience {
    first_pause: Duration::ZERO,
    longest_pause: Duration::ZERO,
    most_bytes: 2 * OVERHEAD,
    longest_trying: Duration::MAX,
};

impl Rig {
    fn pausing(pause: Duration) -> Self {
        Self::with(Patience { first_pause: pause, longest_pause: pause, ..PATIENT })
    }

    fn with(patience: Patience) -> Self {
        let ((tell, attempts), (outcomes, told)) = (channel(), channel());
        let courier = Courier::start("test", Scripted { attempts: tell, outcomes: told }, patience).unwrap();
        Self { courier, attempts, outcomes }
    }

    fn send(&self, addresses: &str) {
        for address in addresses.chars() {
            self.courier.take(Parcel { address: address.into(), body: Vec::new() });
        }
    }

    /// Gives the parcels that were tried.
    fn answer(&self, outcomes: &[Option<Retry>]) -> String {
        let attempt = |outcome: &Option<Retry>| {
            let address = self.attempts.recv().unwrap();
            self.outcomes.send(*outcome).unwrap();
            address
        };
        outcomes.iter().map(attempt).collect()
    }

    fn finish(self) -> (Option<String>, Deliveries) {
        let account = self.courier.account();
        self.courier.close(Instant::now());
        (self.courier.wait(None).map(|missing| missing.cause), account.now())
    }
}

const AGAIN: Option<Retry> = Some(Retry::UntilDropped);

#[test]
fn parcels_arrive_in_order_after_any_number_of_failures() {
    let rig = Rig::pausing(Duration::ZERO);
    rig.send("ab");
    assert_eq!(rig.answer(&[AGAIN, AGAIN, AGAIN, AGAIN, AGAIN, None, None]), "aaaaaab");
    assert_eq!(rig.finish(), (None, Deliveries { done: 2, failures: 5, ..Deliveries::default() }));
}

#[test]
fn one_that_is_refused_holds_up_no_other() {
    let rig = Rig::pausing(Duration::ZERO);
    rig.send("ab");
    assert_eq!(rig.answer(&[Some(Retry::Never)]), "a");
    rig.send("c");
    assert_eq!(rig.answer(&[Some(Retry::FewTimes); FEW_ATTEMPTS as usize]) + &rig.answer(&[None]), "bbbbc");
    assert_eq!(rig.finish().0.unwrap(), "2 parcels never arrived");
}

#[test]
fn while_a_destination_hangs_the_oldest_are_dropped() {
    let rig = Rig::pausing(Duration::ZERO);
    rig.send("a");
    assert_eq!(rig.attempts.recv().unwrap(), "a");
    rig.send("bcde");
    assert_eq!(rig.courier.account().now(), Deliveries { dropped: 2, waiting: 3, ..Deliveries::default() });
    rig.outcomes.send(None).unwrap();
    assert_eq!(rig.answer(&[None, None]), "de");
}

#[test]
fn one_that_keeps_failing_is_given_up_when_the_queue_overflows_or_its_time_is_up() {
    let rig = Rig::with(PATIENT);
    rig.send("a");
    assert_eq!(rig.attempts.recv().unwrap(), "a");
    rig.send("bcd");
    rig.outcomes.send(AGAIN).unwrap();
    assert_eq!(rig.answer(&[AGAIN, None, None]), "ccd");
    assert_eq!(rig.finish().1.dropped, 2);

    let rig = Rig::with(Patience { longest_trying: Duration::ZERO, ..PATIENT });
    rig.send("ab");
    assert_eq!(rig.answer(&[AGAIN, None]), "ab");
}

#[test]
fn closing_cuts_our_own_pause_short_but_not_one_that_was_asked_for() {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    for (retry, attempts) in [(Retry::UntilDropped, 1), (Retry::After(YEAR), 0)] {
        let rig = Rig::pausing(YEAR);
        rig.send("a");
        rig.answer(&[Some(retry)]);
        rig.outcomes.send(None).unwrap();
        rig.courier.close(Instant::now() + YEAR / 4);
        assert_eq!(rig.courier.wait(None).is_none(), attempts == 1);
        assert_eq!(rig.attempts.try_iter().count(), attempts);
    }
}

#[test]
fn pauses_double_up_to_a_limit_and_differ() {
    let second = Duration::from_secs(1);
    let patience = Patience { first_pause: second, longest_pause: 60 * second, ..PATIENT };
    for (failures, due) in [(1, second), (3, 4 * second), (1000, 60 * second)] {
        let pauses: Vec<Duration> = (0..20).map(|_| patience.pause_after(failures)).collect();
        assert!(
            pauses.iter().all(|pause| (due / 2..=due).contains(pause))
                && pauses.iter().any(|pause| *pause != pauses[0])
        );
    }
}
