//! Reads the samples' columns in bulk. prost takes their numbers one by one, which was a fifth of a large report's time.

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, decode_varint};
use prost::{DecodeError, Message};

use super::wire::Samples;

/// On the wire it is just [`Samples`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PackedSamples(pub Samples);

impl PackedSamples {
    /// Gives how many bytes the column took. `None` leaves it to prost, which then finds the error, if there is one.
    fn add_column(&mut self, tag: u32, field: &[u8]) -> Option<usize> {
        let (samples, mut rest) = (&mut self.0, field);
        let length = usize::try_from(decode_varint(&mut rest).ok()?).ok()?;
        let (bytes, id) = (rest.get(..length)?, |number| number as u32);
        match tag {
            1 => append(bytes, &mut samples.microseconds_step, |number| (number >> 1) as i64 ^ -((number & 1) as i64)),
            2 => append(bytes, &mut samples.event, id),
            3 => append(bytes, &mut samples.thread, id),
            4 => append(bytes, &mut samples.cpu, id),
            5 => append(bytes, &mut samples.stack, id),
            6 => append(bytes, &mut samples.weight, |number| number),
            7 => append(bytes, &mut samples.label_set, id),
            _ => None,
        }?;
        Some(field.len() - rest.len() + length)
    }
}

fn append<T>(bytes: &[u8], column: &mut Vec<T>, convert: impl Fn(u64) -> T) -> Option<()> {
    if bytes.is_ascii() {
        column.extend(bytes.iter().map(|&byte| convert(byte.into())));
        return Some(());
    }
    column.reserve(bytes.iter().filter(|byte| byte.is_ascii()).count());
    let (mut number, mut shift) = (0, 0);
    for &byte in bytes {
        if shift == 63 && byte > 1 {
            return None;
        }
        (number, shift) = (number | u64::from(byte & 0x7f) << shift, shift + 7);
        if byte.is_ascii() {
            column.push(convert(number));
            (number, shift) = (0, 0);
        }
    }
    (shift == 0).then_some(())
}

impl Message for PackedSamples {
    fn merge_field(
        &mut self,
        tag: u32,
        kind: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        match (kind == WireType::LengthDelimited).then(|| self.add_column(tag, input.chunk())).flatten() {
            Some(length) => input.advance(length),
            None => self.0.merge_field(tag, kind, input, context)?,
        }
        Ok(())
    }

    fn encode_raw(&self, output: &mut impl BufMut) {
        self.0.encode_raw(output);
    }

    fn encoded_len(&self) -> usize {
        self.0.encoded_len()
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_and_refuses_what_prost_does() {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for round in 0..4000 {
            let bits = random.u32(..64);
            let numbers: Vec<_> = (0..random.usize(..6)).map(|_| random.u64(..) >> bits).collect();
            let ids = |offset| numbers.iter().map(|&number| number as u32 ^ offset).collect();
            let [event, thread, cpu, stack, label_set, holder] = [0, 1, 2, 3, 4, 5].map(ids);
            let microseconds_step = numbers.iter().map(|number| number.cast_signed()).collect();
            let samples = Samples { microseconds_step, event, thread, cpu, stack, weight: numbers, label_set, holder };
            let mut bytes = samples.encode_to_vec();
            if round % 2 == 0 && !bytes.is_empty() {
                let at = random.usize(..bytes.len());
                bytes[at] = random.u8(..);
            }
            let expected = Samples::decode(&*bytes).ok();
            accepted += usize::from(expected.is_some());
            assert_eq!(PackedSamples::decode(&*bytes).ok().map(|packed| packed.0), expected);
        }
        assert!((2500..3900).contains(&accepted));
    }
}
