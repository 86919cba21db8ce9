use super::*;

#[test]
fn a_schedule_switches_in_turn_and_ends_with_its_last_range() {
    let mut driver = Driver::new(None, Signals::Left).unwrap();
    driver.start(&Schedule::parse("1-2,3-4").unwrap()).unwrap();
    let wakeups: Vec<Wakeup> = std::iter::from_fn(|| driver.wait().unwrap()).collect();
    assert_eq!(wakeups, [true, false, true, false].map(|on| Wakeup::Scheduled { on }));
}

#[test]
fn a_run_that_takes_no_signals_ends_when_its_owner_hangs_up() {
    let (stopped, stop) = std::io::pipe().unwrap();
    let mut driver = Driver::new(None, Signals::Left).unwrap();
    driver.stop_on(stopped.into()).unwrap();
    let timer = driver.every(Duration::from_millis(1)).unwrap();
    assert_eq!(driver.wait().unwrap(), Some(Wakeup::Timer(timer)));
    drop(stop);
    while driver.wait().unwrap().is_some() {}
    assert!(!driver.was_interrupted());
}
