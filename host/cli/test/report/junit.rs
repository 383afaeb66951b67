//! JUnit XML: a suite for each file. A fault of the file as a whole is a case with an `error`.

use std::io;
use std::time::Duration;

use airsl_wasm::printable;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::{Case, FileReport, Output, Report};
use crate::terminal::{Failure, one_line, write_line};

type Writer = quick_xml::Writer<Vec<u8>>;
type Attributes = Vec<(&'static str, String)>;

pub fn write(report: &Report) -> Result<(), Failure> {
    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let totals = totals("airsl-wasm test", &report.files);
    parent(&mut xml, "testsuites", &totals, |xml| {
        report.files.iter().try_for_each(|file| suite(xml, file))
    })?;
    write_line(&String::from_utf8(xml.into_inner())?)
}

fn totals(name: &str, files: &[FileReport]) -> Attributes {
    let cases = || {
        files
            .iter()
            .flat_map(|file| &file.cases)
            .map(|both| &both.0)
    };
    let errors = cases().filter(|case| case.name.is_none()).count();
    let faults = cases().filter(|case| case.fault.is_some()).count();
    vec![
        ("name", attribute(name)),
        ("tests", cases().count().to_string()),
        ("failures", (faults - errors).to_string()),
        ("errors", errors.to_string()),
        ("time", seconds(cases().map(|case| case.wall).sum())),
    ]
}

fn suite(xml: &mut Writer, file: &FileReport) -> io::Result<()> {
    let totals = totals(&file.path, std::slice::from_ref(file));
    parent(xml, "testsuite", &totals, |xml| {
        for (ended, printed) in &file.cases {
            case(xml, &file.path, ended, printed)?;
        }
        output(xml, &file.output)
    })
}

fn case(xml: &mut Writer, path: &str, case: &Case, printed: &Output) -> io::Result<()> {
    let (name, fault_tag) = match &case.name {
        Some(name) => (name.as_str(), "failure"),
        None => ("(the file)", "error"),
    };
    let attributes = vec![
        ("name", attribute(name)),
        ("classname", attribute(path)),
        ("time", seconds(case.wall)),
    ];
    parent(xml, "testcase", &attributes, |xml| {
        if let Some(fault) = &case.fault {
            let headline = fault.report.message.lines().next().unwrap_or_default();
            xml.create_element(fault_tag)
                .with_attribute(("message", attribute(headline).as_str()))
                .with_attribute(("type", fault.report.kind))
                .write_text_content(BytesText::new(&legal(&fault.text)))?;
        }
        output(xml, printed)
    })
}

fn output(xml: &mut Writer, output: &Output) -> io::Result<()> {
    for (tag, printed) in [
        ("system-out", &output.stdout),
        ("system-err", &output.stderr),
    ] {
        let text = legal(&printed.text());
        if !text.is_empty() {
            let element = xml.create_element(tag);
            element.write_text_content(BytesText::new(&text))?;
        }
    }
    Ok(())
}

fn parent(
    xml: &mut Writer,
    tag: &str,
    attributes: &Attributes,
    children: impl FnOnce(&mut Writer) -> io::Result<()>,
) -> io::Result<()> {
    let attributes = attributes.iter().map(|(key, text)| (*key, text.as_str()));
    let element = xml.create_element(tag).with_attributes(attributes);
    element.write_inner_content(children).map(drop)
}

/// Spells out the characters that XML cannot hold, even as entities.
fn legal(text: &str) -> String {
    printable(text)
        .replace('\u{fffe}', "\\u{fffe}")
        .replace('\u{ffff}', "\\u{ffff}")
}

fn attribute(text: &str) -> String {
    one_line(&legal(text))
}

fn seconds(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64())
}
