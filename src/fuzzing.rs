//! Feeds any bytes to the parsers and to all that uses their results. `fuzz/` and the property tests call this.

use std::io::sink;

use crate::event::{self, Event};
use crate::profile::{self, Profile, Purpose, Sum, Tally, Writer};
use crate::report::{
    By, Options, View, firefox, flamegraph, flat, folded, gmon, graph, json, limits, lines, pprof, tree,
};

/// Takes `bytes` as a file, and as chunks with `<|>` between them, since a fuzzer can't get past checksums.
pub fn read_profile(bytes: &[u8]) {
    let mut file = Vec::new();
    let (mut writer, mut rest) = (Writer::new(&mut file).expect("memory"), bytes);
    while let Some(end) = rest.windows(3).position(|window| window == b"<|>") {
        writer.append_encoded(&rest[..end]).expect("memory");
        rest = &rest[end + 3..];
    }
    drop(writer);
    for input in [bytes, &file] {
        let mut timeline = Vec::new();
        if let Ok((mut profile, _)) =
            profile::read(input, |sample, _| Some(sample).inspect(|&sample| timeline.push(sample)))
        {
            assert_eq!(profile.tallies.values().copied().sum::<Tally>().samples, timeline.len() as u64);
            profile.timeline = timeline;
            report(&profile, bytes.len());
            Sum::of(vec![profile.clone(), profile], Purpose::Adding).iter().for_each(|sum| report(&sum.profile, 0));
        }
    }
}

fn report(profile: &Profile, choice: usize) {
    let by = [None, Some(By::Process), Some(By::Thread), Some(By::Cpu), Some(By::Module)][choice % 5];
    if limits::check_tree(profile, by).and(limits::check_stacks(profile)).and(limits::check_timeline(profile)).is_err()
    {
        return;
    }
    let options = Options { by, with_other_events: true, no_inline: choice % 2 == 1, ..Options::default() };
    let view = View::new(profile, options);
    for write in [flat::write, graph::write, tree::write, lines::write, folded::write, pprof::write, firefox::write] {
        write(&view, &mut sink()).expect("a report");
    }
    let mut text = Vec::new();
    json::write(&view, &mut text).expect("a report");
    serde_json::from_slice::<serde_json::Value>(&text).expect("valid JSON");
    let _ = flamegraph::write(&view, flamegraph::Style { is_reversed: choice % 3 == 1, difference: None }, &mut sink());
    let view = View::new(profile, Options { no_inline: true, ..options });
    gmon::Gmon::new(&view, None).iter().for_each(|gmon| gmon.write(&mut sink()).expect("a report"));
}

/// Whatever parses has a name that parses to the same encoding.
pub fn parse_events(text: &str) {
    for event in event::parse_list(text).into_iter().flatten().flatten() {
        let again: Event = event.name().parse().expect("its own name");
        assert_eq!(again.encodings, event.encodings);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    const CHUNKS: &[u8] = include_bytes!("../tests/fixtures/chunks.bin");

    proptest! {
        #[test]
        fn whatever_opens_can_be_reported(changes in prop::collection::vec(any::<(Index, u8)>(), 0..3), padding in 0..30_usize) {
            let mut bytes = [CHUNKS, &vec![0; padding]].concat();
            changes.into_iter().for_each(|(at, byte)| bytes[at.index(CHUNKS.len())] = byte);
            super::read_profile(&bytes);
        }

        #[test]
        fn names_parse_again(text in "(cycles|faults|mem:0x8|r1f|software/config=1/|[{}/:@,=uk0-9-]){1,6}") {
            super::parse_events(&text);
        }
    }
}
