//! Feeds any bytes to the parsers and to all that uses their results. `.fuzz/` and the property tests call this.

use std::io::{Seek, Write, sink};

use crate::event::{self, Event};
use crate::import;
use crate::profile::{self, Profile, Purpose, Sum, Tally, Writer};
use crate::report::analysis::groups::By;
use crate::report::analysis::limits;
use crate::report::analysis::reshape::Shape;
use crate::report::analysis::view::{Options, View};
use crate::report::format::{FORMATS, flamegraph, gmon, html, json, spec, summary};

/// Reads `bytes` twice: as a file, and as bare chunks with `<|>` after each, since a fuzzer can't get past checksums.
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
            profile::read(input, bytes.len().is_multiple_of(2).then(Default::default), |sample, _| {
                Some(sample).inspect(|&sample| timeline.push(sample))
            })
        {
            let one_by_one: Tally = timeline.iter().map(|sample| profile.tally_of(sample)).sum();
            assert_eq!(profile.tallies.iter().map(|&(_, tally)| tally).sum::<Tally>().samples, one_by_one.samples);
            profile.timeline = timeline;
            report(&profile, bytes.len());
            let mut reshaped = profile.clone();
            let root = profile
                .functions
                .last()
                .filter(|_| bytes.len().is_multiple_of(3))
                .map(|function| function.name.clone());
            let shape =
                Shape { root, own: bytes.len().is_multiple_of(2), collapse_recursion: true, ..Shape::default() };
            if limits::check_tree(&profile, None).is_ok() && shape.apply(&mut reshaped).is_ok() {
                report(&reshaped, bytes.len() / 2);
            }
            if let Ok(sum) = Sum::of(vec![profile.clone(), profile], Purpose::Adding) {
                report(&sum.profile, bytes.len() / 6);
            }
        }
    }
}

/// Reads `bytes` as another tool's file. A gmon.out is taken to be of this program.
pub fn import(bytes: &[u8]) {
    let mut file = tempfile::tempfile().expect("a file");
    file.write_all(bytes).and_then(|()| file.rewind()).expect("room");
    let options = import::Options { exe: std::env::current_exe().ok(), ..Default::default() };
    if let Ok(import::Opened::Imported(chunks, size)) = import::open(file, &options) {
        match profile::assemble(chunks, size, |sample, _| Some(sample)) {
            Ok(profile) => report(&profile, bytes.len()),
            Err(error) => assert!(error.to_string().contains("it unpacks to"), "{error}"),
        }
    }
}

/// `choice` picks the options.
fn report(profile: &Profile, choice: usize) {
    let by = [By::Process, By::Thread, By::Cpu, By::Module, By::Label("")].get(choice % 6).copied();
    if limits::check_tree(profile, by).is_err() || FORMATS.iter().any(|format| (format.check_size)(profile).is_err()) {
        return;
    }
    let options = Options { by, with_other_events: true, no_inline: choice % 5 < 2, ..Options::default() };
    let view = View::new(profile, options);
    for format in FORMATS {
        if let spec::Writer::Stream(write) = format.writer {
            write(&view, &mut sink()).expect("a report");
        }
    }
    summary::write(&view, 20, &mut sink()).expect("a summary");
    let mut text = Vec::new();
    json::write(&view, &mut text).expect("a report");
    serde_json::from_slice::<serde_json::Value>(&text).expect("valid JSON");
    let _ = flamegraph::write(
        &view,
        flamegraph::Style { is_reversed: choice % 7 < 3, difference: None, depth: None },
        &mut sink(),
    );
    let settings = html::Settings {
        options: Options { by: None, ..options },
        files: Vec::new(),
        base: None,
        switches: Vec::new(),
    };
    if let Ok(mut page) = html::Page::new(profile, profile.timeline.clone(), &settings) {
        page.add_sources(|_| (Some(vec!["{".into(), "}".into()]), None));
        page.add_instructions(|_, _| Err(String::new()));
        page.write(&mut sink()).expect("a page");
    }
    let view = View::new(profile, Options { no_inline: true, ..options });
    if let Ok(gmon) = gmon::Gmon::new(&view, None) {
        gmon.write(&mut sink()).expect("a report");
    }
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
    const OTHERS: [&[u8]; 5] = [
        include_bytes!("../tests/fixtures/import/group.data"),
        include_bytes!("../tests/fixtures/import/packed-pipe.data"),
        include_bytes!("../tests/fixtures/import/faults.pb"),
        include_bytes!("../tests/fixtures/import/stacks.txt"),
        b"gmon\x01\0\0\0............\0\0\0\0\0\0\0\0\0\x08\0\0\0\0\0\0\0\x02\0\0\0d\0\0\0seconds........s\x01\0\x02\0",
    ];

    proptest! {
        #[test]
        fn whatever_opens_can_be_reported(changes in prop::collection::vec(any::<(Index, u8)>(), 0..3), padding in 0..30_usize) {
            let mut bytes = [CHUNKS, &vec![0; padding]].concat();
            changes.into_iter().for_each(|(at, byte)| bytes[at.index(CHUNKS.len())] = byte);
            super::read_profile(&bytes);
        }

        #[test]
        fn a_changed_file_of_another_tool_is_read_or_refused(file in 0..OTHERS.len(), changes in prop::collection::vec(any::<(Index, u8)>(), 0..4), end: Option<Index>) {
            let mut bytes = OTHERS[file].to_vec();
            changes.into_iter().for_each(|(at, byte)| bytes[at.index(OTHERS[file].len())] = byte);
            bytes.truncate(end.filter(|end| end.index(4) == 0).map_or(usize::MAX, |end| end.index(bytes.len())));
            super::import(&bytes);
        }

        #[test]
        fn names_parse_again(text in "(cycles|faults|mem:0x8|r1f|software/config=1/|[{}/:@,=uk0-9-]){1,6}") {
            super::parse_events(&text);
        }
    }
}
