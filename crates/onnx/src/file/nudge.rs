//! A copy of a file whose weights differ in their last bits, to see how far rounding moves its outputs.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::external::Place;
use super::{FileError, OnnxFile};
use crate::element::Element;
use crate::import::LEAST_WEIGHTS;

impl OnnxFile {
    /// Writes it into an empty folder. Weights that are stored as lists of numbers stay as they are.
    pub fn nudged(&self, folder: &Path, seed: u64) -> Result<Self, FileError> {
        let path = folder.join(self.path.file_name().unwrap_or_default());
        self.write_nudged(folder, &path, seed).map_err(|error| {
            self.refusal(format!("cannot copy it to {}: {error}", folder.display()))
        })?;
        Self::open(&path)
    }

    fn write_nudged(&self, folder: &Path, path: &Path, seed: u64) -> io::Result<()> {
        for name in &self.companions {
            fs::create_dir_all(folder.join(name).parent().unwrap_or(folder))?;
            io::copy(
                &mut File::open(self.folder().join(name))?,
                &mut File::create(folder.join(name))?,
            )?;
        }
        let (mut bytes, mut random) = (self.bytes.to_vec(), ChaCha8Rng::seed_from_u64(seed));
        // It takes more to show what follows from an activation that rounds to another level.
        let (nodes, bits) = (self.model.all_nodes(), if self.quantises() { 0xff } else { 0xf });
        let computed =
            nodes.iter().filter(|node| node.operator != "Cast").flat_map(|node| &node.inputs);
        let computed: HashSet<&String> = computed.collect();
        for tensor in self.model.all_tensors() {
            let element = Element(tensor.element);
            // What is only stored in 16 bits is exact in the 32 that it is computed in.
            let is_widened = element.bytes() == Some(2) && !computed.contains(&tensor.name);
            if !element.is_float()
                || is_widened
                || tensor.dims.iter().product::<i64>() < LEAST_WEIGHTS as i64
            {
                continue;
            }
            if let Some(place) = Place::of(tensor).map_err(io::Error::other)? {
                let mut file =
                    File::options().read(true).write(true).open(folder.join(place.location))?;
                let mut own = vec![0; place.length as usize];
                file.seek(SeekFrom::Start(place.offset)).and_then(|_| file.read_exact(&mut own))?;
                nudge(&mut own, element, bits, &mut random);
                file.seek(SeekFrom::Start(place.offset)).and_then(|_| file.write_all(&own))?;
            } else if self.bytes.as_ptr_range().contains(&tensor.raw.as_ptr()) {
                let start = tensor.raw.as_ptr().addr() - self.bytes.as_ptr().addr();
                nudge(&mut bytes[start..][..tensor.raw.len()], element, bits, &mut random);
            }
        }
        fs::write(path, bytes)
    }
}

/// Within these last bits, or for 16-bit floats by the least that can be. Round numbers, such as a mask's, stay.
fn nudge(bytes: &mut [u8], element: Element, bits: u8, random: &mut ChaCha8Rng) {
    let width = element.bytes().unwrap_or(1);
    for number in bytes.chunks_exact_mut(width).filter(|number| number[0] != 0 && number[0] != 0x80)
    {
        number[0] ^= random.random::<u8>() & if width == 2 { 1 } else { bits };
    }
}
