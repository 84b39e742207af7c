//! Machines with other PMUs, as `tests/fixtures/drivers.c` models them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use crate::harness::Scratch;

type Aliases = &'static [(&'static str, &'static str)];

const METRICS: Aliases = &[
    ("slots", "event=0x00,umask=0x4"),
    ("topdown-retiring", "event=0x00,umask=0x80"),
    ("topdown-bad-spec", "event=0x00,umask=0x81"),
    ("topdown-fe-bound", "event=0x00,umask=0x82"),
    ("topdown-be-bound", "event=0x00,umask=0x83"),
];
const ATOM: Aliases = &[
    ("topdown-retiring", "event=0xc2"),
    ("topdown-bad-spec", "event=0x73"),
    ("topdown-fe-bound", "event=0x71"),
    ("topdown-be-bound", "event=0x74"),
];
/// With SMT on.
const SKYLAKE: Aliases = &[
    ("topdown-total-slots", "event=0x3c,umask=0x0,any=1"),
    ("topdown-total-slots.scale", "2"),
    ("topdown-slots-issued", "event=0xe,umask=0x1"),
    ("topdown-slots-retired", "event=0xc2,umask=0x2"),
    ("topdown-fetch-bubbles", "event=0x9c,umask=0x1"),
    ("topdown-recovery-bubbles", "event=0xd,umask=0x1,any=1"),
    ("topdown-recovery-bubbles.scale", "2"),
];
const ARM: Aliases = &[
    ("cpu_cycles", "event=0x11"),
    ("inst_retired", "event=0x08"),
    ("op_retired", "event=0x3a"),
    ("op_spec", "event=0x3b"),
    ("stall_slot_backend", "event=0x3d"),
    ("stall_slot_frontend", "event=0x3e"),
];

/// A scratch folder with `./rates`, in which `pmcprof` meets the model.
pub struct Model {
    scratch: Scratch,
    traits: String,
    /// The big core and the small one.
    cpus: [usize; 2],
}

impl std::ops::Deref for Model {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Model {
    fn new(traits: &str) -> Self {
        let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
        let cpus: Vec<_> = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap()).take(2).collect();
        assert!(cpus.len() == 2 || !traits.contains("hybrid"), "a hybrid CPU is modelled on two CPUs");
        let scratch = Scratch::after("gcc -O1 -shared -fPIC $F/drivers.c -o drivers.so -ldl; rm bin/pmcprof");
        let model = Self { scratch, traits: traits.into(), cpus: [cpus[0], cpus[cpus.len() - 1]] };
        model.stand_ins("");
        model.build("rates", "");
        model.x86("GenuineIntel", 6, 0x97)
    }

    pub fn without_pmu(traits: &str) -> Self {
        Self::new(&format!("absent,{traits}"))
    }

    /// One PMU with nothing but these traits.
    pub fn plain(traits: &str) -> Self {
        Self::new(traits).pmu("cpu", 4, None, &[])
    }

    pub fn ice_lake() -> Self {
        Self::new("slots,precise=2,").pmu("cpu", 4, None, METRICS)
    }

    pub fn skylake() -> Self {
        Self::new("precise=3,").pmu("cpu", 4, None, SKYLAKE)
    }

    pub fn alder_lake() -> Self {
        Self::new("hybrid,slots,precise=3,").pmu("cpu_core", 4, Some(0), METRICS).pmu("cpu_atom", 1000, Some(1), ATOM)
    }

    pub fn zen(family: u32, model: u32) -> Self {
        Self::plain("ibs,").pmu("ibs_op", 1002, None, &[]).x86("AuthenticAMD", family, model)
    }

    /// Before Linux 6.6.
    pub fn big_little() -> Self {
        Self::new("hybrid,no-extended-type,").pmu("armv8_big", 1001, Some(0), ARM).pmu(
            "armv8_little",
            1000,
            Some(1),
            ARM,
        )
    }

    pub fn neoverse(midr: &str) -> Self {
        let model = Self::new("").pmu("armv8_pmuv3_0", 1001, None, ARM);
        model.file("sys/bus/event_source/devices/armv8_pmuv3_0/caps/slots", "0x00000005");
        model.file("sys/bus/event_source/devices/armv8_pmuv3_0/cpus", &fs::read_to_string(ONLINE).unwrap());
        model.file("sys/devices/system/cpu/cpu0/regs/identification/midr_el1", midr);
        model
    }

    fn x86(self, vendor: &str, family: u32, model: u32) -> Self {
        self.file(
            "proc/cpuinfo",
            &format!("vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\nstepping\t: 2"),
        );
        self
    }

    /// `core` is 0 for the big type, which has every CPU but the small one.
    fn pmu(self, name: &str, kind: u32, core: Option<usize>, aliases: Aliases) -> Self {
        let file =
            |path: &str, content: &str| self.file(&format!("sys/bus/event_source/devices/{name}/{path}"), content);
        file("type", &kind.to_string());
        for (field, bits) in [("event", "0-7"), ("umask", "8-15"), ("any", "21")] {
            file(&format!("format/{field}"), &format!("config:{bits}"));
        }
        aliases.iter().for_each(|(alias, terms)| file(&format!("events/{alias}"), terms));
        if let Some(core) = core {
            let last = fs::read_to_string(ONLINE).unwrap().trim().rsplit([',', '-']).next().unwrap().parse().unwrap();
            let cpus = (0..=last).filter(|&cpu: &usize| (cpu == self.cpus[1]) == (core == 1));
            file("cpus", &cpus.map(|cpu| cpu.to_string()).collect::<Vec<_>>().join(","));
        }
        self
    }

    /// Stands for `/PATH`.
    pub fn file(&self, path: &str, content: &str) {
        let path = self.path("root").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{content}\n")).unwrap();
    }

    /// The events, each as `TYPE:CONFIG` in hexadecimal, that count what `./rates` causes.
    pub fn stand_ins(&self, events: &str) {
        let script = format!(
            "#!/bin/sh\nexec env {} STAND_INS={events}, {} \"$@\"\n",
            self.variables(),
            env!("CARGO_BIN_EXE_pmcprof")
        );
        // Written by another process, since a file that this one had open for writing could be busy for a while.
        fs::write(self.path("script"), script).unwrap();
        self.sh("cp script bin/pmcprof");
        fs::set_permissions(self.path("bin/pmcprof"), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// What puts a program under the model.
    pub fn variables(&self) -> String {
        let (here, [big, small]) = (self.path(""), self.cpus);
        format!(
            "LD_PRELOAD={0}drivers.so MODEL_ROOT={0}root XDG_DATA_HOME={0}data PMCPROF_EVENTS= DRIVER={1} BIG_CPU={big} SMALL_CPU={small}",
            here.display(),
            self.traits
        )
    }

    /// The different hardware events that were opened on targets since the last call.
    pub fn requests(&self) -> Vec<String> {
        let requests: std::collections::BTreeSet<_> = self.read("root/requests").lines().map(String::from).collect();
        self.file("requests", "");
        requests.into_iter().filter(|line| !line.is_empty()).collect()
    }

    /// `doctor`'s reason, or `None` for a yes.
    pub fn doctor(&self, check: &str) -> Option<String> {
        let report = self.json("pmcprof doctor --json");
        let found = report["checks"].as_array().unwrap().iter().find(|entry| entry["name"] == check).unwrap();
        found["reason"].as_str().map(String::from)
    }
}

const ONLINE: &str = "/sys/devices/system/cpu/online";
