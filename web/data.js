// The data that `src/report/format/html/` puts into the page. An id is an index into the table of its kind.

/**
 * @typedef {object} Data
 * @property {About} about
 * @property {string[]} files File 0 is the unknown one.
 * @property {Func[]} functions
 * @property {[number, number, number][]} frames A function, and the file and the line that it is executing.
 * @property {[string, number[]][]} locations An address, and its frames from the outermost.
 * @property {{ parentDistance: number[], location: number[] }} stacks From stack 1 on. Stack 0 is empty.
 * @property {Thread[]} threads A thread has an entry for each name that it had.
 * @property {SampleColumns} samples In the order of time.
 * @property {{ counts: CallCount[], lost: [number, number][] }} calls
 * @property {Source[] | null} sources Null under --no-source, as are the listings.
 * @property {Listing[] | null} listings
 */

/**
 * @typedef {object} About
 * @property {string} command
 * @property {boolean} isComplete
 * @property {string | null} thinning
 * @property {[number, number]} span In microseconds, as are all points in time.
 * @property {boolean} hasTimes Another tool's file may have none.
 * @property {number} runs
 * @property {EventInfo[]} events
 * @property {number} firstEvent
 * @property {string} sort
 * @property {string[]} switches The reshaping flags that the command has applied already.
 * @property {string[] | null} files The profiles, unless the command has filtered or reshaped them.
 * @property {string | null} idleThreads
 * @property {{ names: [string, string], runs: [number[], number[]], firstNewRun: number } | null} comparison
 */

/**
 * @typedef {object} EventInfo
 * @property {string} name
 * @property {boolean} isTime Its weights are nanoseconds.
 * @property {boolean} isWall
 * @property {number} period
 * @property {string[]} figures
 * @property {string[]} hints
 * @property {string[]} notes
 * @property {number[]} runCounts
 * @property {Change | null} elapsed
 */

/**
 * @typedef {object} Func A function, or a frame that stands for no code.
 * @property {string} name
 * @property {string} fullName
 * @property {string} plainName Without arguments.
 * @property {string[]} twins The identical functions that were folded into it.
 * @property {string} module
 * @property {number} file
 * @property {number} line
 * @property {"own" | "library" | "kernel" | "process" | "truncated" | "waiting" | "ready"} kind
 * @property {boolean} isUnnamed
 * @property {number | null} writtenIn For a closure or another body, the function around it.
 */

/**
 * @typedef {object} SampleColumns
 * @property {number[]} timeStep
 * @property {number[]} event
 * @property {number[]} thread
 * @property {number[]} stack
 * @property {number[]} weight
 * @property {number[]} label Empty unless the profile has waits, as is `holder`.
 * @property {number[]} holder The stack of the thread that held the lock, or 0.
 * @property {{ kind: string, object: string, isTimed: boolean, isIdle: boolean }[]} labels
 */

/**
 * @typedef {object} CallCount
 * @property {number | null} time
 * @property {number} event
 * @property {number} thread
 * @property {number} callee
 * @property {number} caller
 * @property {number} outerCaller The function that `caller` is inlined into, or else the same.
 * @property {number} calls
 */

/**
 * @typedef {object} Source
 * @property {number} file
 * @property {string | null} note
 * @property {number} firstRun In earlier runs the file had another text.
 * @property {Record<number, string>} text By line.
 * @property {Record<number, [number, number][]>} stretches By function, the first and the last lines to show.
 */

/** @typedef {{ pid: number, tid: number, run: number, process: string, name: string }} Thread */
/** @typedef {{ old: number, new: number, margin: number }} Change */
/** @typedef {{ function: number, problem: string | null, instructions: Instruction[] }} Listing */

/**
 * @typedef {object} Instruction
 * @property {string} address
 * @property {string} text
 * @property {number} file
 * @property {number} line
 * @property {number[]} locations
 * @property {boolean} isAfterGap
 */

/**
 * @param {string} base64 Of gzipped JSON.
 * @returns {Promise<Data>}
 */
export async function unpack(base64) {
    const binary = atob(base64);
    const bytes = new Uint8Array(binary.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
