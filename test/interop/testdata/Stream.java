import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Stream SERVERS TOPIC PARTITIONS
 *
 * Writes each line of standard input to every partition, with the producer's default settings.
 * It reports each acknowledgement on standard error, in the words that kcat uses.
 */
public class Stream {
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
        var input = new BufferedReader(new InputStreamReader(System.in));
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (String line; (line = input.readLine()) != null; ) {
                for (int partition = 0; partition < Integer.parseInt(args[2]); partition++) {
                    producer.send(new ProducerRecord<>(args[1], partition, null, line), (done, failure) -> {
                        if (failure != null) {
                            failure.printStackTrace();
                            Runtime.getRuntime().halt(1);
                        }
                        System.err.println("% Message delivered to partition " + done.partition());
                    });
                }
            }
        }
    }
}
