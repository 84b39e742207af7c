//! Writes piped perf.data files that no machine here can record: with a CPU's record of calls, and big-endian.

pub struct PerfFile {
    pub bytes: Vec<u8>,
    is_big_endian: bool,
}

/// The address, the task, the time, the period and the branches.
const SAMPLE_FIELDS: u64 = 1 | 2 | 4 | 1 << 8 | 1 << 11;
const USER_CALL_STACK: u64 = 1 | 1 << 11;
const IN_USER_MODE: u16 = 2;
const WITH_BUILD_ID: u16 = 1 << 14;
const PID: u32 = 77;

impl PerfFile {
    /// Of `cycles`, as under `--call-graph lbr`.
    pub fn new(is_big_endian: bool) -> Self {
        let mut file = Self { bytes: Vec::new(), is_big_endian };
        file.bytes = file.words(&[u64::from_le_bytes(*b"PERFILE2"), 16]);
        let attribute = [file.halves([0, 80]), file.words(&[0, 1000, SAMPLE_FIELDS, 0, 0, 0, 0, 0, USER_CALL_STACK])];
        file.record(64, 0, &attribute.concat());
        file
    }

    fn words(&self, words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| if self.is_big_endian { word.to_be_bytes() } else { word.to_le_bytes() }).collect()
    }

    fn halves(&self, halves: [u32; 2]) -> Vec<u8> {
        halves
            .iter()
            .flat_map(|half| if self.is_big_endian { half.to_be_bytes() } else { half.to_le_bytes() })
            .collect()
    }

    pub fn record(&mut self, kind: u32, flags: u16, body: &[u8]) {
        let (flags, size) = (u32::from(flags), 8 + body.len() as u32);
        let header = self.halves([kind, if self.is_big_endian { flags << 16 | size } else { size << 16 | flags }]);
        self.bytes.extend([&header, body].concat());
    }

    /// Maps the file's first megabyte.
    pub fn map(&mut self, start: u64, path: &str, build_id: &[u8]) {
        let mut name = path.as_bytes().to_vec();
        name.resize((name.len() + 1).next_multiple_of(8), 0);
        let identity = [&[20, 0, 0, 0], build_id].concat();
        let body = [self.halves([PID, PID]), self.words(&[start, 1 << 20, 0]), identity, self.halves([5, 2]), name];
        self.record(10, IN_USER_MODE | WITH_BUILD_ID, &body.concat());
    }

    /// The sampled address, and then each call's.
    pub fn sample(&mut self, time: u64, period: u64, addresses: &[u64]) {
        let branches: Vec<_> = addresses[1..].iter().flat_map(|&call| [call, 0, 0]).collect();
        let counts = self.words(&[time, period, addresses.len() as u64 - 1]);
        self.record(
            9,
            IN_USER_MODE,
            &[self.words(&addresses[..1]), self.halves([PID, PID]), counts, self.words(&branches)].concat(),
        );
    }
}
