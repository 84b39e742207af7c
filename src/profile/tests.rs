use proptest::prelude::*;
use prost::Message;

use super::*;

fn first() -> Additions {
    let header = Header { events: vec![EventInfo::default()], ..Header::default() };
    let rest = Chunk {
        header: Some(header),
        modules: vec![Module { path: "/bin/prog".into(), ..Module::default() }],
        functions: vec![Function { name: "main".into(), ..Function::default() }],
        threads: vec![Thread::default()],
        ..Chunk::default()
    };
    Additions {
        rest,
        locations: vec![(0, u64::MAX), (0, 0x40)],
        names: vec![(0, vec![Frame { function: 0, file: 0, line: 7 }])],
        stacks: vec![(WHOLE_STACK, 0), (CUT_STACK, 1)],
        samples: vec![sample(2), sample(3)],
    }
}

fn sample(stack: u32) -> Sample {
    Sample { microseconds: 9, event: 0, thread: 0, cpu: 1, stack, weight: 10 }
}

fn last() -> Additions {
    Additions {
        rest: Chunk { end: Some(End::default()), ..Chunk::default() },
        samples: vec![sample(2)],
        ..Additions::default()
    }
}

fn file(chunks: &[Additions]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    chunks.iter().for_each(|chunk| writer.append(chunk).unwrap());
    drop(writer);
    bytes
}

#[test]
fn columns_give_the_rows_back() {
    assert_eq!(Additions::from_chunk(first().to_chunk()), Some(first()));
}

#[test]
fn a_location_without_a_name_is_an_address() {
    let (profile, completeness) = read(&*file(&[first(), last()]), |sample, _| Some(sample)).unwrap();
    assert_eq!(completeness, Completeness::Whole);
    let name = |location| &profile.functions[profile.frames(location)[0].function as usize].name;
    assert_eq!([name(0), name(1)], ["main", "prog+0x40"]);
    assert_eq!((profile.events[0].sampled.weight, profile.events[0].truncated), (30, 1));
}

#[test]
fn a_cut_or_flipped_byte_keeps_the_chunks_before_it() {
    let (sound, whole) = (file(&[first()]).len(), file(&[first(), last()]));
    for at in sound..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        for damaged in [&whole[..at], &flipped] {
            let (profile, completeness) = read(damaged, |sample, _| Some(sample)).unwrap();
            assert_eq!(profile.events[0].sampled.samples, 2);
            assert_ne!(completeness, Completeness::Whole);
        }
    }
}

#[test]
fn unknown_fields_are_skipped() {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    let field_100 = [0xa2, 0x06, 3, 1, 2, 3];
    writer.append_encoded(&[&field_100, &*first().to_chunk().encode_to_vec()].concat()).unwrap();
    writer.append_encoded(&field_100).unwrap();
    writer.append(&last()).unwrap();
    drop(writer);
    let (profile, completeness) = read(&*bytes, |sample, _| Some(sample)).unwrap();
    assert_eq!((profile.events[0].sampled.samples, completeness), (3, Completeness::Whole));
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
        read(&*bytes, |sample, _| Some(sample)).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(unpacking(200), Ok(()));
    assert!(unpacking(300).unwrap_err().contains("200 times its size"));
}

#[test]
fn a_name_that_the_recorder_has_clipped_is_taken_and_a_longer_one_is_not() {
    let long = "é".repeat(limits::LONGEST_TEXT);
    for (name, is_taken) in [(limits::clipped(&long), true), (long, false)] {
        let mut chunk = first();
        chunk.rest.functions[0].name = name;
        assert_eq!(read(&*file(&[chunk]), |sample, _| Some(sample)).is_ok(), is_taken);
    }
}

proptest! {
    #[test]
    fn a_chunk_is_taken_only_if_all_its_references_exist(parent in 0..7_u32, location in 0..4_u32, stack in 0..7_u32) {
        let second = Additions { stacks: vec![(parent, location)], samples: vec![sample(stack)], ..Additions::default() };
        let (profile, completeness) = read(&*file(&[first(), second, last()]), |sample, _| Some(sample)).unwrap();
        let is_valid = parent < 4 && location < 2 && stack < 5;
        prop_assert_eq!(completeness == Completeness::Whole, is_valid);
        prop_assert_eq!(profile.events[0].sampled.samples, if is_valid { 4 } else { 2 });
    }
}
