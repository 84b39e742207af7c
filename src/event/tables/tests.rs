//! The tables here are made up, in the makers' layouts.

use super::*;

fn x86(pmu: &str, kind: u32, vendor: &str, family: u32, model: u32) -> Core {
    let model = CpuModel::X86 { vendor: vendor.into(), family, model, stepping: 7 };
    Core { pmu: pmu.into(), model, encoding: Encoding::new(kind, 0) }
}

fn load(files: &[(&str, &str)], cores: &[Core]) -> Result<Tables, Absence> {
    let root = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    Tables::load(root.path(), cores)
}

fn codes(tables: &Tables, name: &str) -> Vec<(u32, u64, u64)> {
    let encodings = tables.find(name, None).map(|(event, _)| event.encodings).unwrap_or_default();
    encodings.iter().map(|encoding| (encoding.kind, encoding.config[0], encoding.config[1])).collect()
}

#[test]
fn intels_layout_has_a_file_for_each_type_of_core() {
    let mapfile = "Family-model,Version,Filename,EventType,Core Type,Native Model ID,Core Role Name\r
GenuineIntel-6-9,V1,/missing.json,core,,,\r
GenuineIntel-6-97-[0123],V1,/missing.json,core,,,\r
GenuineIntel-6-97,V1,/missing.json,uncore,,,\r
GenuineIntel-6-97,V1,/X/small.json,hybridcore,0x20,0x1,Atom\r
GenuineIntel-6-97-[4567],V1,/X/big.json,hybridcore,0x40,0x1,Core\r
";
    let big = r#"{"Header": {}, "Events": [
        {"EventName": "INST_RETIRED.ANY", "EventCode": "0x00", "UMask": "0x01"},
        {"EventName": "SHARED.NAME", "EventCode": "0xa3", "UMask": "0x04", "CounterMask": "12", "Invert": "1", "EdgeDetect": "1"},
        {"EventName": "OCR.A.B", "EventCode": "0x2A,0x2B", "UMask": "0x01", "MSRValue": "0x3FBFC00001"},
        {"EventName": "WIDE.MASK", "EventCode": "0x11", "UMask": "0x22", "UMaskExt": "0x33"},
        {"EventName": "ODD.MASK", "EventCode": "0x11", "UMask": "many"}]}"#;
    let small = "\u{feff}{\"Events\": [{\"EventName\": \"SHARED.NAME\", \"EventCode\": \"0x71\"}]}";
    let cores = [x86("cpu_core", 4, "GenuineIntel", 6, 0x97), x86("cpu_atom", 10, "GenuineIntel", 6, 0x97)];
    let tables = load(&[("mapfile.csv", mapfile), ("X/big.json", big), ("X/small.json", small)], &cores).unwrap();
    assert_eq!(codes(&tables, "Shared:name:u"), [(4, 0xc84_04a3, 0), (10, 0x71, 0)]);
    assert_eq!(codes(&tables, "inst_retired.any"), [(4, 0xc0, 0)]);
    assert_eq!(codes(&tables, "ocr.a.b"), [(4, 0x12a, 0x3f_bfc0_0001)]);
    assert_eq!(codes(&tables, "wide.mask"), [(4, 0x3300_0000_2211, 0)]);
    assert_eq!(codes(&tables, "odd.mask"), []);
    assert_eq!(tables.find("shared.name:c=1:u", Some("cpu_atom")).unwrap().1, ["c=1", "u"]);
}

#[test]
fn linuxs_layout_has_a_folder_for_each_cpu() {
    let events = r#"[{"EventName": "wide.code", "EventCode": "0x1a0", "UMask": "0x1e"},
        {"EventName": "of_l3", "EventCode": "0x04", "Unit": "L3PMC"}, {"MetricName": "m", "MetricExpr": "1"}]"#;
    for below in ["", "x86/", "arch/x86/", "tools/perf/pmu-events/arch/x86/"] {
        let files = [
            (
                "mapfile.csv",
                "AuthenticAMD-26-[12][[:xdigit:]],v1,old,core\nAuthenticAMD-26-[[:xdigit:]]+,v1,new,core\n",
            ),
            ("new/pipeline.json", events),
            ("new/metricgroups.json", "{}"),
        ]
        .map(|(path, content)| (format!("{below}{path}"), content));
        let files = files.each_ref().map(|(path, content)| (path.as_str(), *content));
        let tables = load(&files, &[x86("cpu", 4, "AuthenticAMD", 26, 0x44)]).unwrap();
        assert_eq!((codes(&tables, "wide.code"), tables.cores[0].events.len()), (vec![(4, 0x1_0000_1ea0, 0)], 1));
    }
}

#[test]
fn arms_cores_each_have_their_table_and_share_the_standard_events() {
    let files = [
        ("arm64/mapfile.csv", "# A comment\n0x00000000410fd030,v1,little,core\n0x00000000410fd080,v1,big,core\n"),
        ("arm64/common.json", r#"[{"EventName": "STANDARD", "EventCode": "0x4005", "BriefDescription": "Common"}]"#),
        ("arm64/big/a.json", r#"[{"ArchStdEvent": "STANDARD"}, {"ArchStdEvent": "UNLISTED"}]"#),
        ("arm64/little/a.json", r#"[{"ArchStdEvent": "standard"}, {"EventName": "OWN", "EventCode": "0xE7"}]"#),
    ];
    let core =
        |kind, midr| Core { pmu: format!("pmu{kind}"), model: CpuModel::Arm(midr), encoding: Encoding::new(kind, 0) };
    let tables = load(&files, &[core(8, 0x411f_d083), core(9, 0x410f_d034)]).unwrap();
    assert_eq!(codes(&tables, "standard"), [(8, 0x4005, 0), (9, 0x4005, 0)]);
    assert_eq!(codes(&tables, "own"), [(9, 0xe7, 0)]);
}

#[test]
fn a_folder_that_is_of_no_use_is_explained() {
    let mapfile = ("mapfile.csv", "GenuineIntel-6-97,V1,/a.json,core\n");
    for (files, model, words) in [
        (&[("a.json", "[]")][..], 0x97, "holds no event tables"),
        (&[mapfile], 0xc5, "lack this CPU, GenuineIntel-6-C5-7"),
        (&[mapfile], 0x97, "a.json can't be read: No such file"),
        (&[mapfile, ("a.json", "[{")], 0x97, "a.json can't be read: EOF"),
    ] {
        let message = load(files, &[x86("cpu", 4, "GenuineIntel", 6, model)]).err().unwrap().to_string();
        assert!(message.contains(words), "{message}");
    }
}
