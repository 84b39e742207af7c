//! Adds what inferno can't draw: a legend, and labels that lose their scope rather than their name.

use std::io::{self, Write};

use quick_xml::events::{BytesCData, BytesStart, BytesText, Event};
use quick_xml::{Reader, Writer};

use super::Rgb;
use crate::profile::name_parts;
use crate::report::format::folded::KERNEL_SUFFIX;

/// These are inferno's, in pixels.
const FRAMES_WIDTH: f64 = 1180.0;
const CHARACTER_WIDTH: f64 = 7.25;
const ROW_HEIGHT: usize = 17;
const MARGIN: usize = 10;
/// A browser that runs scripts makes the labels anew for each width and zoom.
const SCRIPT: &str = include_str!("labels.js");

fn attribute(element: &BytesStart<'_>, key: &str) -> Option<f64> {
    let value = element.try_get_attribute(key).ok()??.value;
    str::from_utf8(&value).ok()?.trim_end_matches('%').parse().ok()
}

/// Copies the picture that inferno has `drawn`, with the legend and a row for each remark below it.
pub fn write(drawn: &[u8], legend: &[(&str, Rgb)], remarks: &[String], out: &mut dyn Write) -> io::Result<()> {
    let (mut reader, mut writer) = (Reader::from_reader(drawn), Writer::new(out));
    let added = (ROW_HEIGHT * (1 + remarks.len())) as f64;
    // The frame that is being read, and the height before anything was added.
    let (mut name, mut width, mut height, mut depth) = (None, 0.0, 0.0, 0);
    loop {
        match reader.read_event().map_err(io::Error::other)? {
            Event::Eof => return Ok(()),
            Event::Start(element) if element.name().as_ref() == b"svg" => {
                depth += 1;
                if depth == 1 {
                    height = attribute(&element, "height").unwrap_or(0.0);
                }
                writer.write_event(Event::Start(if depth == 1 {
                    taller(&element, height + added)
                } else {
                    element
                }))?;
            }
            Event::Empty(element) if depth == 1 && element.name().as_ref() == b"rect" => {
                writer.write_event(Event::Empty(taller(&element, height + added)))?;
            }
            Event::Empty(element) if depth == 2 => {
                width = attribute(&element, "width").unwrap_or(0.0);
                writer.write_event(Event::Empty(element))?;
            }
            Event::Start(element) if depth == 2 && element.name().as_ref() == b"title" => {
                let escaped = reader.read_text(element.name()).map_err(io::Error::other)?;
                let escaped = String::from_utf8_lossy(escaped.as_ref()).into_owned();
                let title = quick_xml::escape::unescape(&escaped).map_err(io::Error::other)?;
                name = title.rsplit_once(" (").map(|(name, _)| name.trim_end_matches(KERNEL_SUFFIX).to_owned());
                writer.create_element("title").write_text_content(BytesText::from_escaped(&*escaped))?;
            }
            Event::Start(mut element) if depth == 2 && element.name().as_ref() == b"text" => {
                reader.read_to_end(element.name()).map_err(io::Error::other)?;
                let name = name.take().unwrap_or_default();
                let (plain, room) = (name_parts::plain(&name), (width / 100.0 * FRAMES_WIDTH - 3.0) / CHARACTER_WIDTH);
                if plain != name {
                    element.push_attribute(("data-plain", plain.as_str()));
                }
                let label = if room < 3.0 { String::new() } else { name_parts::fitted(&name, room as usize) };
                let end = element.to_end().into_owned();
                [Event::Start(element), Event::Text(BytesText::new(&label)), Event::End(end)]
                    .into_iter()
                    .try_for_each(|event| writer.write_event(event))?;
            }
            Event::End(element) if element.name().as_ref() == b"script" => {
                writer.write_event(Event::CData(BytesCData::new(SCRIPT)))?;
                writer.write_event(Event::End(element))?;
            }
            Event::End(element) if element.name().as_ref() == b"svg" => {
                depth -= 1;
                if depth == 0 {
                    write_footer(&mut writer, legend, remarks, height as usize)?;
                }
                writer.write_event(Event::End(element))?;
            }
            event => writer.write_event(event)?,
        }
    }
}

fn taller(element: &BytesStart<'_>, height: f64) -> BytesStart<'static> {
    let mut copy = element.to_owned();
    copy.clear_attributes();
    for attribute in element.attributes().flatten() {
        match attribute.key.as_ref() {
            b"height" => copy.push_attribute(("height", &*height.to_string())),
            b"viewBox" => {
                copy.push_attribute(("viewBox", &*format!("0 0 {} {height}", FRAMES_WIDTH as usize + 2 * MARGIN)))
            }
            _ => copy.push_attribute(attribute),
        }
    }
    copy
}

fn write_footer(
    writer: &mut Writer<&mut dyn Write>,
    legend: &[(&str, Rgb)],
    remarks: &[String],
    top: usize,
) -> io::Result<()> {
    let text = |writer: &mut Writer<_>, x: usize, row: usize, text: &str| {
        let place = [("x", x.to_string()), ("y", (top + row * ROW_HEIGHT + 6).to_string())];
        let element =
            writer.create_element("text").with_attributes(place.iter().map(|(key, value)| (*key, value.as_str())));
        element.write_text_content(BytesText::new(text)).map(drop)
    };
    for (x, (label, (red, green, blue))) in (MARGIN..).step_by(120).zip(legend) {
        write!(
            writer.get_mut(),
            r#"<path d="M{x} {}h12v12h-12z" fill="rgb({red},{green},{blue})"/>"#,
            top.saturating_sub(4)
        )?;
        text(writer, x + 17, 0, label)?;
    }
    (1..).zip(remarks).try_for_each(|(row, remark)| text(writer, MARGIN, row, remark))
}
