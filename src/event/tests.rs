use std::fs;

use proptest::prelude::*;

use super::sysfs::Sysfs;
use super::*;

const DEVICES: &str = "bus/event_source/devices";

pub fn mock(files: &[(&str, &str)]) -> (tempfile::TempDir, Parser) {
    let root = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = root.path().join(if path.starts_with("kernel") { "" } else { DEVICES }).join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{content}\n")).unwrap();
    }
    let parser = Parser { sysfs: Sysfs { root: root.path().into() }, pmu: None };
    (root, parser)
}

fn amd() -> (tempfile::TempDir, Parser) {
    mock(&[
        ("cpu/type", "4"),
        ("cpu/format/event", "config:0-7,32-35"),
        ("cpu/format/umask", "config:8-15"),
        ("cpu/format/inv", "config:23"),
        ("cpu/format/cmask", "config:24-31"),
        ("cpu/format/ldlat", "config1:0-15"),
        ("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
        ("kernel/tracing/events/sched/sched_switch/id", "316"),
    ])
}

fn names(groups: Vec<Vec<Event>>) -> Vec<Vec<String>> {
    groups.into_iter().map(|group| group.into_iter().map(|event| event.name).collect()).collect()
}

#[test]
fn sysfs_names_are_found_whatever_the_pmu_is_called() {
    for (pmu, name) in [("cpu", "PM_INST_CMPL"), ("armv8_pmuv3_0", "inst_retired")] {
        let files = [("type", "9"), ("format/event", "config:0-15"), (&format!("events/{name}"), "event=0x2")];
        let files = files.map(|(path, content)| (format!("{pmu}/{path}"), content));
        let (_root, parser) = mock(&files.each_ref().map(|(path, content)| (path.as_str(), *content)));
        for text in [name.to_uppercase(), name.to_lowercase(), format!("{pmu}/{name}/")] {
            let event = parser.event(&text).unwrap();
            assert_eq!((event.perf_type(), event.perf_config()), (9, 2), "{text}");
        }
    }
}

#[test]
fn each_form_has_its_encoding() {
    let (_root, parser) = amd();
    for (text, kind, config) in [
        ("ref-cycles", 0, [9, 0, 0]),
        ("CS", 1, [3, 0, 0]),
        ("l1_dcache_load_misses", 3, [0x10000, 0, 0]),
        ("dTLB-stores", 3, [0x103, 0, 0]),
        ("r00c0", 4, [0xc0, 0, 0]),
        ("cpu/event=0xc0,umask=0,inv,cmask=1/", 4, [0x180_00c0, 0, 0]),
        ("CPU/Event=0x18e,umask=16/u", 4, [0x1_0000_108e, 0, 0]),
        ("cpu/mem-loads,ldlat=30/", 4, [0x1cd, 30, 0]),
        ("mem-loads:p", 4, [0x1cd, 3, 0]),
        ("mem:0x404028:w", 5, [0, 0x40_4028, 4]),
        ("mem:0x404028/8:rw:u", 5, [0, 0x40_4028, 8]),
        ("Sched:Sched_Switch", 2, [316, 0, 0]),
    ] {
        let event = parser.event(text).unwrap();
        assert_eq!((event.perf_type(), event.encodings[0].config), (kind, config), "{text}");
    }
}

#[test]
fn commas_in_terms_and_cpu_lists_separate_nothing() {
    let (_root, parser) = amd();
    let groups =
        parser.list("cpu/event=1,inv/, cycles@0-3,8,mem:0x10/8:w,{branches,cpu/event=2,inv/}:u@1,3,faults").unwrap();
    assert_eq!(groups[1][0].modifiers.cpus, Some(vec![0, 1, 2, 3, 8]));
    let expected: [&[&str]; 5] = [
        &["cpu/event=1,inv/"],
        &["cycles@0-3,8"],
        &["mem:0x10/8:w"],
        &["branches:u@1,3", "cpu/event=2,inv/:u@1,3"],
        &["faults"],
    ];
    assert_eq!(names(groups), expected);
}

#[test]
fn mistakes_are_named() {
    let (_root, parser) = amd();
    for (text, words) in [
        ("cylces", "did you mean cycles"),
        ("sched:sched_swich", "sched:sched_switch"),
        ("cycles:U", "letter case"),
        ("cycles:pppp", ":ppp"),
        ("cycles:period=0", "above 0"),
        ("cycles,", "stray comma"),
        ("cycles@x", "0-3,8"),
        ("{cycles", "{a,b}"),
        ("{cycles@1,faults@2}", "one set of CPUs"),
        ("cpu/umask=256/", "doesn't fit"),
        ("cpu/evnt=1/", "try event"),
        ("cpu/event=1", "closing slash"),
        ("gpu/event=1/", "it has cpu"),
        ("mem:main", "mem:0xADDRESS"),
        ("mem:0x1001/4", "multiple"),
    ] {
        let message = parser.list(text).unwrap_err().to_string();
        assert!(message.contains(words), "{text}: {message}");
    }
}

#[test]
fn a_hybrid_cpu_gets_an_encoding_for_each_type_of_core() {
    let (_root, parser) =
        mock(&[("cpu_core/type", "4"), ("cpu_core/cpus", "0-1"), ("cpu_atom/type", "10"), ("cpu_atom/cpus", "2")]);
    let encodings = |text| {
        let encodings = parser.event(text).unwrap().encodings.into_iter();
        encodings
            .map(|encoding| (encoding.kind, encoding.config[0], encoding.pmu.map(|pmu| pmu.cpus)))
            .collect::<Vec<_>>()
    };
    assert_eq!(encodings("instructions"), [(0, 4 << 32 | 1, Some(vec![0, 1])), (0, 10 << 32 | 1, Some(vec![2]))]);
    assert_eq!(encodings("r3c"), [(4, 0x3c, Some(vec![0, 1])), (10, 0x3c, Some(vec![2]))]);
    assert_eq!(encodings("page-faults"), [(1, 2, None)]);
}

#[test]
#[ignore = "needs libpfm4"]
fn libpfm_names_ignore_case_and_the_separator() {
    assert!(list_events().iter().any(|event| event.name == "page-faults"));
    for text in [
        "perf::PERF_COUNT_HW_CACHE_L1D:READ:MISS",
        "perf_count_hw_cache_l1d.read.miss",
        "Perf_Count_HW_Cache_L1D::read.MISS:u",
    ] {
        let event: Event = text.parse().unwrap();
        assert_eq!((event.perf_type(), event.perf_config()), (3, 0x10000), "{text}");
    }
}

fn spelling() -> impl Strategy<Value = String> {
    let name = prop::sample::select(vec![
        "cycles",
        "page-faults",
        "LLC-loads",
        "r1a2",
        "cpu/event=0x3c,inv/",
        "mem:0x1000/8:w",
        "sched:sched_switch",
    ]);
    (name, "(:[ukhDe]{1,3})?(:period=[1-9]k?)?(@[0-3](-[4-7])?(,1[0-9])?)?")
        .prop_map(|(name, rest)| format!("{name}{rest}"))
}

proptest! {
    #[test]
    fn a_list_is_its_events_and_a_name_parses_to_itself(texts in prop::collection::vec(spelling(), 1..5)) {
        let (_root, parser) = amd();
        let events: Vec<_> = texts.iter().map(|text| parser.event(text).unwrap()).collect();
        prop_assert_eq!(parser.list(&texts.join(",")).unwrap().concat(), events.clone());
        for event in events {
            prop_assert_eq!(parser.event(event.name()).unwrap(), event);
        }
    }

    #[test]
    fn letter_case_changes_no_name(index in 0..60_usize, flips in prop::collection::vec(any::<bool>(), 40)) {
        let name = generic::all().nth(index).unwrap().name;
        let typed: String = name.chars().zip(flips).map(|(c, flip)| if flip { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() }).collect();
        prop_assert_eq!(typed.parse::<Event>().unwrap().name, name);
    }

    #[test]
    fn fields_come_back_out(event in 0..0x1000_u64, umask in 0..0x100_u64) {
        let (_root, parser) = amd();
        let parsed = parser.event(&format!("cpu/event={event},umask={umask:#x}/")).unwrap();
        let values: Vec<_> = fields::of(&parsed, &parser.sysfs).iter().map(|field| field.value).collect();
        prop_assert_eq!(values, [event, umask, 0, 0, 0]);
    }

    #[test]
    fn any_text_gives_events_or_a_message(text in "(cycles|mem|cpu|event|period|0x|[{}/:@,=.ué0-9r -]){0,12}") {
        match amd().1.list(&text) {
            Ok(groups) => prop_assert!(groups.iter().all(|group| !group.is_empty() && group.iter().all(|event| !event.encodings.is_empty()))),
            Err(error) => prop_assert!(error.to_string().contains("event '")),
        }
    }
}
