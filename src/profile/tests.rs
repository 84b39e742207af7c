use proptest::prelude::*;
use prost::Message;

use super::*;

/// A builder with one event and one module.
pub fn builder() -> (Builder, ModuleId) {
    let mut builder = Builder::new(Header { events: Table::from_iter([EventInfo::default()]), ..Header::default() });
    let module = builder.add_module(Module { path: "/bin/prog".into(), ..Module::default() });
    (builder, module)
}

/// What `builder` holds, after a trip through a file.
pub fn built(mut builder: Builder) -> Profile {
    builder.end(End::default());
    let (profile, completeness) = read(&*file(&builder.take_chunks()), None, |sample, _| Some(sample)).unwrap();
    assert_eq!(completeness, Completeness::Whole);
    profile
}

/// Has a whole stack with id 2 and a cut one with id 3.
fn first() -> Chunk {
    let (mut builder, module) = builder();
    let locations = [u64::MAX, 0x40].map(|address| builder.add_location(module, address));
    builder.set_name(locations[0], module, "main");
    builder.add_thread(Thread::default());
    builder.note(Note::new(NoteKind::Loss, "lost"));
    builder.set_totals(vec![Totals { via: vec![Via::Mmap, Via::Signal], ..Totals::default() }]);
    for (is_whole, location) in [true, false].into_iter().zip(locations) {
        let stack = builder.stack(is_whole, [location]);
        builder.add_sample(sample(stack.0));
    }
    builder.take_chunks().remove(0)
}

fn sample(stack: u32) -> Sample {
    Sample { microseconds: 9, cpu: 1, stack: StackId(stack), weight: 10, ..Sample::default() }
}

fn last() -> Chunk {
    Chunk { end: Some(End::default()), samples: vec![sample(2)], ..Chunk::default() }
}

fn file(chunks: &[Chunk]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    chunks.iter().for_each(|chunk| writer.append(chunk).unwrap());
    drop(writer);
    bytes
}

#[test]
fn a_chunk_survives_encoding() {
    assert_eq!(encoding::decode(encoding::encode(&first())), Some(first()));
}

#[test]
fn a_note_with_no_kind_or_an_unknown_one_is_kept() {
    for note_kinds in [vec![], vec![99]] {
        let chunk = encoding::decode(wire::Chunk { note_kinds, ..encoding::encode(&first()) }).unwrap();
        assert_eq!(chunk.notes, [Note::new(NoteKind::Other, "lost")]);
    }
}

#[test]
fn misses_and_their_accesses_name_the_same_thing() {
    let event = |name: &str| EventInfo { generic_name: name.into(), ..EventInfo::default() };
    for (what, accesses) in [
        ("cache", "cache-references"),
        ("branch", "branches"),
        ("LLC-store", "LLC-stores"),
        ("L1-dcache-prefetch", "L1-dcache-prefetches"),
    ] {
        assert_eq!(event(&format!("{what}-misses")).quantity(), Some(Quantity::Misses(what)));
        assert_eq!(event(accesses).quantity(), Some(Quantity::Accesses(what)));
    }
    assert_eq!(event("ref-cycles").quantity(), None);
}

#[test]
fn equal_labels_share_an_id_and_are_clipped_to_what_readers_accept() {
    let (mut builder, _) = builder();
    let set = builder.label_set(&[("rank", "0"), ("host", "a"), ("rank", "1")]);
    assert_eq!([builder.label_set(&[("host", "a"), ("rank", "1")]), builder.label_set(&[])], [set, LabelSetId::EMPTY]);
    let texts: Vec<_> = (0..100).map(|key| format!("{key:<5000}")).collect();
    let large = builder.label_set(&texts.iter().map(|text| (&**text, &**text)).collect::<Vec<_>>());
    let profile = built(builder);
    assert_eq!(["rank", "host", "region"].map(|key| profile.label(set, key)), [Some("1"), Some("a"), None]);
    assert_eq!(profile.label_sets[large].labels.len(), limits::MOST_LABELS);
}

#[test]
fn labels_are_written_only_where_used_and_bad_ones_are_refused() {
    let plain = encoding::encode(&first());
    assert!(plain.label_sets.is_empty() && plain.samples.as_ref().unwrap().0.label_set.is_empty());
    let is_accepted = |keys: &[&str], column: &[u32]| {
        let mut chunk = plain.clone();
        let labels = keys.iter().map(|&key| wire::Label { key: key.into(), value: String::new() }).collect();
        (chunk.label_sets, chunk.samples.as_mut().unwrap().0.label_set) =
            (vec![wire::LabelSet { labels }], column.into());
        encoding::decode(chunk).is_some_and(|chunk| Profile::default().add(chunk, |sample, _| Some(sample)).is_ok())
    };
    assert!(is_accepted(&["a", "b"], &[0, 1]));
    assert!(!is_accepted(&["a"], &[0, 2]) && !is_accepted(&["a"], &[1]));
    assert!(!is_accepted(&["a", "a"], &[0, 1]) && !is_accepted(&[&"k".repeat(5000)], &[0, 1]));
}

#[test]
fn a_location_without_a_name_is_an_address() {
    let (profile, completeness) = read(&*file(&[first(), last()]), None, |sample, _| Some(sample)).unwrap();
    assert_eq!(completeness, Completeness::Whole);
    let name = |location| &profile.functions[profile.function_at(LocationId(location), true)].name;
    assert_eq!([name(0), name(1)], ["main", "prog+0x40"]);
    assert_eq!((profile.summaries[EventId(0)].sampled.weight, profile.summaries[EventId(0)].truncated), (30, 1));
}

#[test]
fn a_cut_or_flipped_byte_keeps_the_chunks_before_it() {
    let (sound, whole) = (file(&[first()]).len(), file(&[first(), last()]));
    for at in sound..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        for damaged in [&whole[..at], &flipped] {
            let (profile, completeness) = read(damaged, None, |sample, _| Some(sample)).unwrap();
            assert_eq!(profile.summaries[EventId(0)].sampled.samples, 2);
            assert_ne!(completeness, Completeness::Whole);
        }
    }
}

#[test]
fn unknown_fields_are_skipped() {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    let field_100 = [0xa2, 0x06, 3, 1, 2, 3];
    writer.append_encoded(&[&field_100, &*encoding::encode(&first()).encode_to_vec()].concat()).unwrap();
    writer.append_encoded(&field_100).unwrap();
    writer.append(&last()).unwrap();
    drop(writer);
    let (profile, completeness) = read(&*bytes, None, |sample, _| Some(sample)).unwrap();
    assert_eq!((profile.summaries[EventId(0)].sampled.samples, completeness), (3, Completeness::Whole));
}

#[test]
fn bytes_that_are_not_utf8_stay_distinct() {
    assert_eq!(text(b"caf\xe9 \xc3\xa9"), "caf\\xe9 é");
}

#[test]
fn a_small_file_that_unpacks_without_end_is_refused() {
    let filler = [&[0xa2, 0x06, 0x80, 0x80, 0x80, 0x01][..], &[0; 2 << 20]].concat();
    let unpacking = |megabytes: usize| {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        writer.append(&first()).unwrap();
        (0..megabytes / 2).for_each(|_| writer.append_encoded(&filler).unwrap());
        drop(writer);
        read(&*bytes, None, |sample, _| Some(sample)).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(unpacking(200), Ok(()));
    assert!(unpacking(300).unwrap_err().contains("200 times its size"));
}

#[test]
fn a_name_that_the_recorder_has_clipped_is_taken_and_a_longer_one_is_not() {
    let long = "é".repeat(limits::LONGEST_TEXT);
    for (name, is_taken) in [(limits::clipped(&long, limits::LONGEST_TEXT), true), (long, false)] {
        let mut chunk = first();
        chunk.functions[0].name = name;
        assert_eq!(read(&*file(&[chunk]), None, |sample, _| Some(sample)).is_ok(), is_taken);
    }
}

proptest! {
    #[test]
    fn a_chunk_is_taken_only_if_all_its_references_exist(parent in 0..7_u32, location in 0..4_u32, stack in 0..7_u32) {
        let stacks = vec![(StackId(parent), LocationId(location))];
        let second = Chunk { stacks, samples: vec![sample(stack)], ..Chunk::default() };
        let (profile, completeness) = read(&*file(&[first(), second, last()]), None, |sample, _| Some(sample)).unwrap();
        let is_valid = parent < 4 && location < 2 && stack < 5;
        prop_assert_eq!(completeness == Completeness::Whole, is_valid);
        prop_assert_eq!(profile.summaries[EventId(0)].sampled.samples, if is_valid { 4 } else { 2 });
    }
}
