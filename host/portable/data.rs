//! Adding data to a finished component.

use wasm_encoder::{
    ComponentSectionId, ConstExpr, DataCountSection, DataSection, MemorySection, MemoryType,
    RawSection, SectionId,
};
use wasmparser::{BinaryReader, DataSectionReader, MemorySectionReader, Result};

const WASM_PAGE: u64 = 65536;
/// The magic number and the version.
const HEADER_BYTES: usize = 8;

/// Enlarges the component's one memory, so that it ends with `bytes` and then their length.
pub(super) fn append(component: &[u8], bytes: &[u8]) -> Result<Vec<u8>> {
    let tail = [bytes, &(bytes.len() as u32).to_le_bytes()].concat();
    let mut rewritten = wasm_encoder::Component::new();
    for RawSection { id, data } in sections(component)? {
        let module = match id == ComponentSectionId::CoreModule as u8 {
            true => with_tail(data, &tail)?,
            false => None,
        };
        rewritten.section(&RawSection {
            id,
            data: module.as_deref().unwrap_or(data),
        });
    }
    Ok(rewritten.finish())
}

/// The outermost sections of a module or a component.
fn sections(wasm: &[u8]) -> Result<Vec<RawSection<'_>>> {
    let (mut reader, mut sections) = (BinaryReader::new(wasm, 0), Vec::new());
    reader.read_bytes(HEADER_BYTES)?;
    while !reader.eof() {
        let (id, length) = (reader.read_u8()?, reader.read_var_u32()?);
        sections.push(RawSection {
            id,
            data: reader.read_bytes(length as usize)?,
        });
    }
    Ok(sections)
}

/// `None` for a module with no memory of its own.
fn with_tail(module: &[u8], tail: &[u8]) -> Result<Option<Vec<u8>>> {
    let (mut rewritten, mut start) = (wasm_encoder::Module::new(), None);
    for section in sections(module)? {
        let mut reader = BinaryReader::new(section.data, 0);
        if section.id == SectionId::Memory as u8 {
            let mut memories = MemorySection::new();
            for memory in MemorySectionReader::new(reader)? {
                let minimum = memory?.initial + (tail.len() as u64).div_ceil(WASM_PAGE);
                start = Some(minimum * WASM_PAGE - tail.len() as u64);
                memories.memory(MemoryType {
                    minimum,
                    maximum: None,
                    memory64: false,
                    shared: false,
                    page_size_log2: None,
                });
            }
            rewritten.section(&memories);
        } else if section.id == SectionId::DataCount as u8 {
            rewritten.section(&DataCountSection {
                count: reader.read_var_u32()? + 1,
            });
        } else if let Some(start) = start.filter(|_| section.id == SectionId::Data as u8) {
            let mut segments = DataSection::new();
            for segment in DataSectionReader::new(reader)? {
                segments.raw(&section.data[segment?.range]);
            }
            segments.active(0, &ConstExpr::i32_const(start as i32), tail.iter().copied());
            rewritten.section(&segments);
        } else {
            rewritten.section(&section);
        }
    }
    Ok(start.map(|_| rewritten.finish()))
}
