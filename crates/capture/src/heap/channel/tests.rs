use super::*;
use crate::tasks;
use oxperf_base::Address;
use oxperf_format::attr::Attr;
use oxperf_format::heap::{Message, MessageKind};
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::sample::Origin;

fn open() -> (Channel, MessageEvent) {
    let mut metadata = Metadata::default();
    metadata.add_event(Event { name: "dummy".to_owned(), attr: Attr::default(), ids: vec![7] });
    (Channel::create(SamplingInterval(1), &[0; SECRET_SIZE]).unwrap(), MessageEvent::add_to(&mut metadata))
}

fn message(event: &MessageEvent, address: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    let freed = Message { kind: MessageKind::Freed, address: Address(address), length: 0 };
    event.append(freed, Origin { time: Nanos(address), ..Origin::default() }, &mut bytes);
    bytes
}

/// As the library does.
fn publish(channel: &Channel, lane: usize, bytes: &[u8]) {
    let shared = channel.memory.get();
    let position = shared.lanes[lane].written.fetch_add(bytes.len() as u64, SeqCst) % LANE_SIZE;
    for (place, word) in shared.messages[lane].0[position as usize / WORD_SIZE..].iter().zip(bytes.as_chunks().0) {
        place.store(u64::from_ne_bytes(*word), SeqCst);
    }
}

#[test]
fn messages_come_out_whole_and_once_also_where_a_lane_wraps_around() {
    let (channel, event) = open();
    let (mut sent, mut drained) = (Vec::new(), Vec::new());
    for address in 0..3 * LANE_SIZE / message(&event, 0).len() as u64 {
        publish(&channel, 3, &message(&event, address));
        sent.extend(message(&event, address));
        if address % 1000 == 0 {
            assert_eq!(channel.drain(&event, &mut drained), Drained::Sound);
        }
    }
    channel.drain(&event, &mut drained);
    assert!(drained == sent);
}

#[test]
fn what_is_no_message_is_not_passed_on_and_closes_the_channel() {
    let (_, event) = open();
    let mut forged_exit = message(&event, 1);
    forged_exit[0] = kind::EXIT as u8;
    let of_other_event = message(&MessageEvent { id: 7, ..event }, 1);
    for garbage in [vec![0; 64], vec![0xff; 64], forged_exit, of_other_event] {
        let (channel, _) = open();
        channel.memory.get().recorder.store(1, SeqCst);
        publish(&channel, 0, &garbage);
        publish(&channel, 1, &message(&event, 2));
        let mut drained = Vec::new();
        assert_eq!(channel.drain(&event, &mut drained), Drained::Overwritten);
        assert_eq!(drained, message(&event, 2));
        assert_eq!(channel.memory.get().recorder.load(SeqCst), 0);
    }
}

#[test]
fn only_the_lane_of_a_thread_that_has_gone_is_freed() {
    let (channel, event) = open();
    let [living, gone, ..] = &channel.memory.get().lanes;
    living.owner.store(tasks::calling_thread().0, SeqCst);
    // Above the kernel's largest id.
    gone.owner.store(1 << 23, SeqCst);
    channel.drain(&event, &mut Vec::new());
    assert_eq!([living, gone].map(|lane| lane.owner.load(SeqCst)), [tasks::calling_thread().0, 0]);
}
