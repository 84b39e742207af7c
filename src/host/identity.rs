//! Which model of CPU this is.

use super::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CpuModel {
    X86 {
        vendor: String,
        family: u32,
        model: u32,
        stepping: u32,
    },
    /// The main id register.
    Arm(u64),
    /// The processor version register.
    Power(u32),
}

/// A field of the first CPU in /proc/cpuinfo.
fn field<'a>(cpuinfo: &'a str, name: &str) -> Option<&'a str> {
    cpuinfo
        .lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}

impl CpuModel {
    /// Only Arm's cores differ in their model within one machine.
    pub fn of(cpu: u32) -> Option<Self> {
        if let Some(midr) = text(format_args!("sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1")) {
            return u64::from_str_radix(midr.trim().trim_start_matches("0x"), 16).ok().map(Self::Arm);
        }
        let cpuinfo = text("proc/cpuinfo")?;
        if let Some((_, pvr)) = field(&cpuinfo, "revision").and_then(|revision| revision.split_once("(pvr ")) {
            return u32::from_str_radix(&pvr.replace([' ', ')'], ""), 16).ok().map(Self::Power);
        }
        let number = |name| field(&cpuinfo, name)?.parse().ok();
        Some(Self::X86 {
            vendor: field(&cpuinfo, "vendor_id")?.into(),
            family: number("cpu family")?,
            model: number("model")?,
            stepping: number("stepping").unwrap_or(0),
        })
    }

    /// Its family, if it is of that vendor.
    pub fn x86_family(&self, wanted: &str) -> Option<u32> {
        if let Self::X86 { vendor, family, .. } = self { (vendor == wanted).then_some(*family) } else { None }
    }
}

/// As the makers' event tables spell it.
impl std::fmt::Display for CpuModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::X86 { vendor, family, model, stepping } => write!(f, "{vendor}-{family}-{model:X}-{stepping:X}"),
            Self::Arm(midr) => write!(f, "{midr:#018x}"),
            Self::Power(pvr) => write!(f, "{pvr:#010x}"),
        }
    }
}

/// What the CPU is sold as, where the kernel says.
pub fn cpu_name() -> Option<String> {
    let cpuinfo = text("proc/cpuinfo")?;
    field(&cpuinfo, "model name").or_else(|| field(&cpuinfo, "cpu")).map(String::from)
}

/// The highest clock rate of any CPU, where a driver scales it.
pub fn highest_hertz() -> Option<u64> {
    let kilohertz =
        |cpu| text(format_args!("sys/devices/system/cpu/cpu{cpu}/cpufreq/cpuinfo_max_freq"))?.trim().parse().ok();
    super::online_cpus().ok()?.into_iter().filter_map(kilohertz).max().map(|most: u64| most.saturating_mul(1000))
}

/// The file that this process runs, even if another has taken its name since.
#[cfg(feature = "cli")]
pub fn own_executable() -> std::io::Result<std::fs::File> {
    std::fs::File::open(super::path("proc/self/exe"))
}

#[cfg(test)]
mod tests {
    use super::super::with_fake;
    use super::*;

    #[test]
    fn each_architecture_has_its_id() {
        let x86 = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 154\nmodel name\t: i7\nstepping\t: 10\n";
        for (file, content, id) in [
            ("proc/cpuinfo", x86, "GenuineIntel-6-9A-A"),
            ("proc/cpuinfo", "cpu\t\t: POWER9\nrevision\t: 2.2 (pvr 004e 1202)\n", "0x004e1202"),
            ("sys/devices/system/cpu/cpu3/regs/identification/midr_el1", "0x00000000413fd0c1\n", "0x00000000413fd0c1"),
        ] {
            assert_eq!(with_fake(&[(file, content)], || CpuModel::of(3)).unwrap().to_string(), id);
        }
    }
}
